"""Results made from given outputs, with no model."""

from dataclasses import replace

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.workflows.region import scores_from

CLASSES = ["<b>$bad$", "=1+1"]


def outputs_of(attention, odds, *, pooling="attention", weight=1.0, temperature=1.0):
    """One network's outputs, from arrays by scale of attention logits and of log-odds for the first class."""
    grids, values = [], []
    for scale, logits in attention.items():
        logits, evidence = np.float32(logits), np.float32(odds[scale])
        known = np.isfinite(logits)
        grids.append(Grid(scale, 224, 224 * scale, logits.shape, np.argwhere(known)))
        values.append(np.stack([logits[known], evidence[known], 0 * evidence[known]], axis=1)[None])
    return Outputs(
        grids=grids, values=values, temperatures=[temperature], weight=weight, pooling=pooling, in_bags=False
    )


def small_result(slide, pooling="attention", **fields):
    """For 448 x 224 µm. The attention is 1/16 on each fine patch but 8/16 on the last, and 1/16 on the right
    coarse one. The two left columns speak against the first class, and the others for it."""
    attention = {0.5: np.log([[1, 1, 1, 1], [1, 1, 1, 8]]), 1.0: [[-30, 0]]}
    odds = {0.5: [[-2, -2, 1, 1], [-2, -2, 1, 3]], 1.0: [[-2, 1]]}
    outputs = {"whole": outputs_of(attention, odds, pooling=pooling)}
    return scores_from(Result.of(slide, model="m", **fields), Classification(CLASSES), outputs)


def far_corner(folder, side=2464):
    """A slide at 0.499 µm/px whose only tissue is 2 x 2 fine squares near its last corner, a result that
    speaks for the first class there, and that tissue's box in µm."""
    pixels = np.full((side, side, 3), 255, np.uint8)
    pixels[-128:-64, -96:-32] = 40
    slide = open_slide(write_slide(folder / "corner.tif", pixels, 0.499, compression="zlib"))
    tissue = Map(pixels[::16, ::16, 0] < 99, 16 * slide.mpp)
    grid = Grid(0.5, 224, 224 * slide.mpp, (side // 224,) * 2, np.array([[side // 224 - 1] * 2]))
    outputs = replace(outputs_of({}, {}), grids=[grid], values=[np.float32([[[0, 5, 0]]])], tissue=tissue)
    result = scores_from(Result.of(slide, model="m"), Classification(CLASSES), {"whole": outputs})
    return slide, result, slide.mpp * (side - np.array([128, 96, 64, 32]))
