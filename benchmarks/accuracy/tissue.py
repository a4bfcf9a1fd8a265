"""Measure how much of each real mark is kept as tissue, and how much tissue of clean slides is lost."""

import numpy as np
from PIL import Image

from benchmarks import DATA
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.tissues.detection import CELL, find_tissue, tissue_in

MARKS = ("pen_red", "pen_black", "coverslip_edge")
CLEAN = {
    "colon/slides/*": None,
    "colon_elsewhere/*.tiff": None,
    "follicular/*.tiff": None,
    "lymphoma/slides/*": None,
    "whole_slide/*": None,
    "tissue_classes/k0[246].tiff": None,
    "formats/aperio/*": 0.5,
    "formats/ome-tiff/*": None,
    "serial_sections/*.jpg": 3.5,
}


def main(marks_mpp: float = 20) -> None:
    for name in MARKS:
        tissue = find_tissue(open_slide(DATA / "marks" / f"{name}.png", marks_mpp)).values
        mark = Image.open(DATA / "marks" / f"{name}_mask.png").convert("1").resize(tissue.shape[::-1])
        print(f"{name}: {tissue[np.asarray(mark)].mean():.1%} kept")
    for pattern, mpp in CLEAN.items():
        lost = []
        for path in sorted(DATA.glob(pattern)):
            slide = open_slide(path, mpp)
            tissue = find_tissue(slide).values
            lost.append(1 - tissue[tissue_in(slide.read((0, 0), tissue.shape, CELL))].mean())
        print(f"{pattern}: {len(lost)} slides, at most {max(lost):.2%} lost")
