"""Try other ways to find thin cords of tumor with the same network, none of which the product uses."""

from pathlib import Path

import cv2
import numpy as np
import torch
from skimage.color import rgb2hed

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.accuracy.segmenter import annotated, iou, recipe
from napari_msdamil.core.maps import TUMOR
from napari_msdamil.segmentation.reading import STEP, Reader
from napari_msdamil.segmentation.segmenter import STARTER

FINER = 1.5
SETS = {"breast": 0.5, "lung": 1.0, "lymph_node": 1.0}


def lead(reader: Reader, slide) -> np.ndarray:
    """Return by how much tumor's logit leads, at each pixel."""
    cells = np.ceil(np.divide(slide.extent, 4 * STEP)).astype(int) * STEP
    window = slice(0, int(cells[0])), slice(0, int(cells[1]))
    logits = reader(slide, window, np.ones(cells, bool), keep=True).logits
    leads = logits[..., TUMOR] - logits[..., TUMOR + 1 :].max(axis=2)
    return cv2.resize(leads, None, fx=4 / slide.mpp, fy=4 / slide.mpp)[: slide.shape[0], : slide.shape[1]]


def designs(reader: Reader, slide) -> dict[str, np.ndarray]:
    def blurred(values: np.ndarray, micrometres: float) -> np.ndarray:
        return cv2.GaussianBlur(values.astype(np.float32), (0, 0), micrometres / slide.mpp)

    plain = lead(reader, slide)
    finer = lead(reader, msd.open_slide(slide.path, slide.mpp * FINER))
    nuclei = blurred(rgb2hed(slide.read((0, 0), slide.shape, slide.mpp))[..., 0], 3)
    nuclei = (nuclei - blurred(nuclei, 12)) / nuclei.std()
    guide = nuclei - blurred(nuclei, 10)
    slope = blurred(guide * (plain - blurred(plain, 10)), 10) / (blurred(guide**2, 10) + 0.05)
    return {
        "as it is": plain,
        "tumor's logit + 1": plain + 1,
        "tokens of 8 µm": finer,
        "the mean of 8 and 12 µm": (plain + finer) / 2,
        "the higher of 8 and 12 µm": np.maximum(plain, finer),
        "more contrast": 2 * plain - blurred(plain, 30),
        "more tumor on ridges": plain + (plain - blurred(plain, 30)).clip(min=0),
        "more tumor on nuclei": plain + nuclei,
        "a filter guided by nuclei": blurred(plain, 5) + blurred(slope, 10) * guide,
    }


def main(data: Path = DATA, weights: Path = STARTER, source: list[str] | None = None) -> None:
    """The tumor IoU on the images that these weights were not trained on."""
    reader = Reader(msd.load_segmenter(weights), torch.device("cpu"))
    for name in source or SETS:
        pairs = {}
        for image in recipe(weights)["held_out"][name]:
            slide, truth = annotated(data / "tumor_stroma" / name, image, SETS[name])
            scored = truth < 2
            tumor = truth == 0 if name == "lung" else truth > 0
            for design, leads in designs(reader, slide).items():
                pairs.setdefault(design, []).append([leads[scored] > 0, tumor[scored]])
        print(
            name,
            ", ".join(f"{design} {iou(*np.hstack(own)):.3f}" for design, own in pairs.items()),
            flush=True,
        )
