"""What segmenters of formats 1 and 2 learnt from strokes, so that they give the masks that they gave.

It is a linear correction of the logits on every slide, and a local one near the strokes. None is fitted anew.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from scipy.spatial.distance import cdist

from napari_msdamil.core.maps import STROMA, TUMOR
from napari_msdamil.segmentation.masks import CELL
from napari_msdamil.segmentation.resemblance import scaling
from napari_msdamil.segmentation.segmenter import FORMAT_1_GROUPS, TOKEN_GROUPS, Segmenter
from napari_msdamil.slides.slide import Slide

OFFSET_PENALTY, CHANCE_OFFSET = 0.0125, 1.6
REACH = 350 / CELL


class Correction:
    """`offset` is added to the logits before they are tempered, and `added` after."""

    def __init__(self, segmenter: Segmenter, slide: Slide) -> None:
        self._segmenter = segmenter
        self._key = segmenter.key_of(slide)
        self.linear = segmenter.correction["correction"]
        keys = sorted(segmenter.painted)
        labels = np.concatenate([np.zeros(0), *(segmenter.painted[key].labels for key in keys)])
        self.offset = np.zeros(3, np.float32)
        if TUMOR in labels and STROMA in labels:
            lead = np.vstack([segmenter.correction[f"logits/{key}"] for key in keys]) @ [1, -1, 0]
            self.offset += np.multiply(_offset(lead[labels == TUMOR], lead[labels == STROMA]), [0.5, -0.5, 0])

    def added(self, features: np.ndarray, corner: ArrayLike, step: int) -> np.ndarray:
        """Return it on the grid of (h, w, n) `features`, `step` cells apart from `corner` on."""
        segmenter = self._segmenter
        width = features.shape[2]
        flat = features.reshape(-1, width)
        added = flat @ self.linear[:, :width].T + self.linear[:, -1]
        cells = (np.argwhere(np.ones(features.shape[:2])) + 0.5) * step - 0.5 + np.asarray(corner)
        if (own := segmenter.painted.get(self._key)) and len(own.labels):
            apart = cdist(cells, own.cells[own.labels > 0]) / REACH
            if apart.min() < 7:
                falloffs = (1.2, 1.0, 1.3 * segmenter.is_format_1, 3.0)
                groups = FORMAT_1_GROUPS if segmenter.is_format_1 else TOKEN_GROUPS
                scale = scaling(known := own.features[:, :width], falloffs, groups)
                apart += cdist(flat * scale, known[own.labels > 0] * scale, "sqeuclidean")
                added += (
                    np.exp(-apart) @ segmenter.correction[segmenter.stored_name("local_weights", self._key)]
                )
        return added.reshape(*features.shape[:2], 3)


def _offset(tumor: np.ndarray, stroma: np.ndarray) -> float:
    """Return by how much the network favours stroma over tumor, beyond chance."""

    def loss(added: float) -> float:
        fit = special.log_expit(tumor + added).mean() + special.log_expit(-stroma - added).mean()
        return OFFSET_PENALTY * added**2 - fit

    best = optimize.minimize_scalar(loss).x
    return float(best - np.clip(best, -CHANCE_OFFSET, CHANCE_OFFSET))
