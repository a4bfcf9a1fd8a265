"""Nuclei found and the positive share, against the marked Ki67 fields and on synthetic nuclei."""

import cv2
import numpy as np
import pandas as pd
from sections import nuclei_field, paired_nuclei

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.measures import empty_cache
from napari_msdamil.slides.writer import write_slide

FIELDS = ("22_2", "bladder1", "lung1")
"""The fourth field, 6_2, is only partly marked."""
MPP = 0.25
CROPS = ("OS-2-ndpi.ome.tif", "OS-2-vsi.ome.tif")
SYNTHETIC = {
    "usual": {},
    "small, crowded": {"radius": 2.8, "cover": 0.5, "counterstain": 0.6},
    "large, pale": {"radius": 6, "counterstain": 0.2},
    "sparse": {"cover": 0.05},
    "nearly all positive": {"positive": 0.9, "cover": 0.5},
}


def readings(pixels):
    """Yield a field as scanned, coarser, with less or more stain, and in less light, with its µm/px."""
    yield "as scanned", pixels, MPP
    for mpp in (0.5, 1.0):
        yield (
            f"{mpp} µm/px",
            cv2.resize(pixels, None, fx=MPP / mpp, fy=MPP / mpp, interpolation=cv2.INTER_AREA),
            mpp,
        )
    for name, power in (("paler", 0.7), ("darker", 1.4)):
        yield name, (255 * (pixels / 255) ** power).round().astype(np.uint8), MPP
    yield "dimmer", (0.8 * pixels).round().astype(np.uint8), MPP


def scored(nuclei, marked):
    """`offset` is how far the marks lie from their nuclei's centres, all in one direction, in µm."""
    found = nuclei[["y", "x"]].to_numpy()
    ours, theirs = paired_nuclei(found, marked)
    return {
        "found": len(found),
        "F1": 2 * len(ours) / (len(found) + len(marked)),
        "share": 100 * nuclei.positive.mean(),
        "offset": np.hypot(*(marked[theirs] - found[ours]).mean(axis=0)),
    }


def main() -> None:
    rows = []
    with empty_cache() as folder:

        def count(pixels, mpp):
            return msd.count_nuclei(write_slide(folder / f"{len(rows)}.tif", pixels, mpp, compression="zlib"))

        for name in FIELDS:
            marks = pd.read_csv(DATA / "ki67" / f"{name}.csv")
            truth = {"marked": len(marks), "marked share": 100 * marks.positive.mean()}
            for reading, pixels, mpp in readings(
                msd.open_slide(DATA / "ki67" / f"{name}.tiff").thumbnail(4096)[0]
            ):
                figures = scored(count(pixels, mpp), marks[["y", "x"]].to_numpy() * MPP)
                rows.append({"field": name, "reading": reading} | truth | figures)
        for name, options in SYNTHETIC.items():
            pixels, places, dab = nuclei_field(100, side=400, **options)
            truth = {"marked": len(places), "marked share": 100 * np.mean(dab > 0)}
            rows.append({"field": "synthetic", "reading": name} | truth | scored(count(pixels, 0.5), places))
        print(pd.DataFrame(rows).round(3).to_string(index=False))
        for name in CROPS:
            nuclei = msd.count_nuclei(DATA / "formats/ome-tiff" / name)
            print(f"{name}: {len(nuclei)} nuclei, {nuclei.positive.mean():.1%} positive")
