"""TIAToolbox's registration on the same pairs as ours.

Run it in an environment that has both packages. HE and IHC are those of `registration`.
The steps are histogram matching, DFBR's affine fit and the B-spline, all with their defaults, on overviews.
The tissue masks are ours, and VGG16's weights are timm's copy of torchvision's.
"""

from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import timm
from tiatoolbox.tools.registration import wsi_registration as tia

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.accuracy.registration import MARKERS, landmarks_of
from benchmarks.speed.registration import Mapping, measure
from napari_msdamil.ihc.stains import stained
from napari_msdamil.tissues.glass import glass_colour

LONGEST = 1250


def overview(path: Path) -> tuple[np.ndarray, np.ndarray, float]:
    pixels, step = msd.open_slide(path).thumbnail(LONGEST)
    mask = stained(pixels, glass_colour(pixels)).astype(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), mask, step


def register(he: Path, ihc: Path, bspline: bool) -> Mapping:
    (fixed, fixed_mask, fixed_step), (moving, moving_mask, moving_step) = overview(he), overview(ihc)
    fixed, moving = (np.dstack([each] * 3) for each in tia.match_histograms(fixed, moving))
    with mock.patch("torchvision.models.vgg16", lambda weights: timm.create_model("vgg16.tv_in1k", True)):
        affine = tia.DFBRegister().register(fixed, moving, fixed_mask, moving_mask)
    moved, moved_mask = (
        tia.apply_affine_transformation(fixed, each, affine) for each in (moving, moving_mask)
    )
    spline = tia.estimate_bspline_transform(fixed, moved, fixed_mask, moved_mask) if bspline else None
    bend = spline.TransformPoint if spline else tuple

    def map_points(xy: np.ndarray) -> np.ndarray:
        bent = np.array([(*bend(point), 1) for point in ((xy + 0.5) / fixed_step - 0.5).tolist()])
        return ((bent @ np.linalg.inv(affine).T)[:, :2] + 0.5) * moving_step - 0.5

    return map_points


def main(he: Path, ihc: Path, bspline: bool = True) -> None:
    print("large pair:", measure(partial(register, bspline=bspline), he, ihc), flush=True)
    fixed = DATA / "serial_sections/HE.jpg"
    for marker in MARKERS:
        mapped = register(fixed, fixed.with_stem(marker), bspline)(landmarks_of("HE"))
        error = np.median(np.linalg.norm(mapped - landmarks_of(marker), axis=1))
        print(
            f"{marker}: {100 * error / np.hypot(*msd.open_slide(fixed).shape):.2f}% of the diagonal",
            flush=True,
        )
