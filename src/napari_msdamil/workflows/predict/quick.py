"""Coarse to fine: all tissue at the coarsest scale, and a sample at the finer ones that follows it."""

from collections import deque
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.workflows.predict.order import weighted_sample
from napari_msdamil.workflows.predict.provisional import filled, is_known
from napari_msdamil.workflows.predict.scoring import Scoring

SHARE, FEWEST = 1 / 12, 400
"""The sample has this share of a finer scale's patches, and at least so many."""
EVEN = 0.25
"""The part of the sample that is spread evenly. The rest follows the coarse attention."""
REACH = 4.0
"""A difference of one in the coarse attention logit counts as this many patches of distance."""


def score_quickly(scoring: Scoring, progress: Progress) -> dict[str, Outputs]:
    """Return each view's outputs. A patch that was not encoded has those of a like one near it."""
    whole = {
        key: rows for key, rows in scoring.all_rows.items() if _is_whole(scoring.outputs[key[0]], key[1])
    }
    deque(scoring.batches(whole, progress), 0)
    sampled = scoring.all_rows.keys() - whole.keys()
    samples = {(view, scale): sample(scoring.outputs[view], scale) for view, scale in sorted(sampled)}
    deque(scoring.batches(samples, progress) if samples else (), 0)
    return {view: estimated(own) for view, own in scoring.outputs.items()}


def sample(outputs: Outputs, scale: int) -> np.ndarray:
    """Return the rows to encode at a scale, once the coarsest has been scored."""
    grid = outputs.grids[scale]
    weights = EVEN / len(grid) + (1 - EVEN) * softmax(_coarse_attention(outputs, scale))
    return np.sort(weighted_sample(grid, max(FEWEST, round(SHARE * len(grid))), weights))


def estimated(outputs: Outputs) -> Outputs:
    encoded = [*map(is_known, outputs.values)]
    if all(each.all() for each in encoded):
        return outputs
    values = [
        filled(np.column_stack([grid.cells, REACH * _coarse_attention(outputs, scale)]), own, 1)
        for scale, (grid, own) in enumerate(zip(outputs.grids, outputs.values, strict=True))
    ]
    return replace(outputs, values=values, encoded=encoded)


def quick_note(outputs: dict[str, Outputs]) -> str:
    encoded = np.concatenate([each for own in outputs.values() for each in own.encoded])
    return (
        f"This is a quick answer. Of {len(encoded):,} patches, {encoded.sum():,} were encoded: all at the "
        "lowest magnification, and a sample of the others. The rest count as a like patch near them."
    )


def _is_whole(outputs: Outputs, scale: int) -> bool:
    return scale == _coarsest(outputs) or len(outputs.grids[scale]) <= FEWEST


def _coarsest(outputs: Outputs) -> int:
    return int(np.argmax([grid.scale for grid in outputs.grids]))


def _coarse_attention(outputs: Outputs, scale: int) -> np.ndarray:
    """Return, for each patch of a scale, the attention logit of the nearest at the coarsest."""
    coarsest = _coarsest(outputs)
    nearest = KDTree(outputs.grids[coarsest].centres()).query(outputs.grids[scale].centres())[1]
    return outputs.values[coarsest][:, nearest, 0].mean(axis=0) * outputs.attends
