"""A segmenter on a device: blocks of a slide to classes, or to the features that strokes are learnt from."""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np
import torch
from scipy import special

from napari_msdamil.core.maps import GLASS, TUMOR
from napari_msdamil.segmentation.masks import Window, windows
from napari_msdamil.segmentation.network import TOKEN_CELLS
from napari_msdamil.segmentation.reading import BLOCK, STEP, Reader
from napari_msdamil.segmentation.refine import LOCAL_FALLOFFS, added_logits, offset, tempered
from napari_msdamil.segmentation.segmenter import FEATURES, TOKEN_FEATURES, Segmenter
from napari_msdamil.slides.slide import Slide

SURE_GLASS = 0.9
"""Within tissue only clear lumens and gaps are glass, so that loose stroma is not riddled with holes."""


class Runner:
    """A segmenter at work on a slide's `tissue`. Its methods may be called from any thread.

    With `keep`, what the network makes of each block stays in the cache, so that strokes act at once.
    """

    def __init__(
        self, segmenter: Segmenter, slide: Slide, tissue: np.ndarray, device: torch.device, *, keep: bool
    ) -> None:
        self._segmenter = segmenter
        self._slide = slide
        self._tissue = tissue
        self._keep = keep
        self._read = _reader(segmenter.unrefined, device)
        self._offset = offset(list(segmenter.learnt.values()))

    def windows(self) -> Iterator[Window]:
        return windows(self._tissue, BLOCK, STEP)

    def classes(self, window: Window) -> np.ndarray:
        """Return each cell's class. Strokes change which tissue a cell is, never whether it is glass."""
        reading = self._read(self._slide, window, self._tissue, keep=self._keep)
        glass = special.softmax(reading.logits, axis=2)[..., GLASS] > SURE_GLASS
        logits = reading.logits[..., TUMOR:]
        if self._segmenter.correction is not None:
            features = torch.from_numpy(reading.token_features)
            corner = [span.start for span in window]
            added = added_logits(self._segmenter, self._slide, features, corner, TOKEN_CELLS, LOCAL_FALLOFFS)
            fine = reading.cell_features @ self._segmenter.correction[:, TOKEN_FEATURES:FEATURES].T
            logits = tempered(logits + self._offset) + cv2.resize(added, logits.shape[1::-1]) + fine
        rows, columns = self._tissue[window].shape
        return np.where(glass, GLASS, TUMOR + logits.argmax(axis=2))[:rows, :columns].astype(np.uint8)

    def describe(self, window: Window, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the logits of the kinds of tissue at (n, 2) cells within a window."""
        reading = self._read(self._slide, window, self._tissue, keep=self._keep)
        rows, columns = (cells - [span.start for span in window]).T
        coarse = reading.token_features[rows // TOKEN_CELLS, columns // TOKEN_CELLS]
        features = np.hstack([coarse, reading.cell_features[rows, columns]])
        return features, reading.logits[rows, columns, TUMOR:]


@lru_cache(maxsize=1)
def _reader(segmenter: Segmenter, device: torch.device) -> Reader:
    return Reader(segmenter, device)
