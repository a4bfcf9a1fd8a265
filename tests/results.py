"""Results made from given outputs, with no model."""

import numpy as np

from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.workflows.predict.region import scores_from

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
