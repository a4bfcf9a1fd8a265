"""A segmenter on a device: blocks of a slide to classes, and to the features that it learns from."""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np
import torch
from scipy import special

from napari_msdamil.core.keys import random_from
from napari_msdamil.core.maps import GLASS, TUMOR
from napari_msdamil.segmentation.correction import Correction
from napari_msdamil.segmentation.masks import TOKEN_CELLS, Window, windows
from napari_msdamil.segmentation.reading import BLOCK, STEP, Reader, Reading
from napari_msdamil.segmentation.segmenter import LABELS, STROKES, TOKEN_FEATURES, Segmenter
from napari_msdamil.segmentation.teaching import MOST_LEAD, added_logits, tempered, without_benign
from napari_msdamil.slides.slide import Slide

SURE_GLASS = 0.9
"""Within tissue only clear lumens and gaps are glass, so that loose stroma is not riddled with holes."""
SAMPLE = 128
MIDDLES = np.s_[TOKEN_CELLS // 2 :: TOKEN_CELLS, TOKEN_CELLS // 2 :: TOKEN_CELLS]


class Runner:
    """A segmenter at work on a slide's `tissue`. Its methods may be called from any thread.

    With `keep`, what the network makes of each block stays in the cache, so that learning acts at once.
    """

    def __init__(
        self, segmenter: Segmenter, slide: Slide, tissue: np.ndarray, device: torch.device, *, keep: bool
    ) -> None:
        self._segmenter = segmenter
        self._slide = slide
        self._key = segmenter.key_of(slide)
        self._tissue = tissue
        self._keep = keep
        self._read = _reader(segmenter.unrefined, device)
        self._correction = Correction(segmenter, slide) if "correction" in segmenter.correction else None
        self._benign = np.zeros(-(-np.array(tissue.shape) // TOKEN_CELLS), np.float32)
        self._samples: dict[tuple[int, int], tuple[int, np.ndarray, np.ndarray]] = {}

    def windows(self) -> Iterator[Window]:
        return windows(self._tissue, BLOCK, STEP)

    def classes(self, window: Window) -> np.ndarray:
        """Return each cell's class, before `finished`. Nothing that is learnt changes what is glass."""
        reading = self._read(self._slide, window, self._tissue, keep=self._keep)
        corner = np.array([span.start for span in window])
        rows, columns = self._tissue[window].shape
        solid = special.softmax(reading.logits, axis=2)[..., GLASS] <= SURE_GLASS
        solid &= np.pad(self._tissue[window], [(0, len(solid) - rows), (0, solid.shape[1] - columns)])
        logits = reading.logits[..., TUMOR:]
        networks_tumor = solid & (logits.argmax(axis=2) == 0)
        self._sample(reading, corner, networks_tumor[MIDDLES])
        features = reading.token_features
        added = np.zeros((*features.shape[:2], 3), np.float32)
        if correction := self._correction:
            fine = reading.cell_features @ correction.linear[:, TOKEN_FEATURES:-1].T
            added = correction.added(features, corner, TOKEN_CELLS)
            logits = tempered(logits + correction.offset) + cv2.resize(added, solid.shape[::-1]) + fine
        elif STROKES in self._segmenter.fits:
            tokens = cv2.dilate(_shares(solid), np.ones((3, 3))) > 0
            cells = corner + np.argwhere(tokens) * TOKEN_CELLS + TOKEN_CELLS // 2
            added[tokens] = added_logits(self._segmenter, self._key, features[tokens], cells)
            logits = tempered(logits) + cv2.resize(added, solid.shape[::-1])
        classes = np.where(solid, TUMOR + logits.argmax(axis=2), GLASS).astype(np.uint8)
        if labels := self._segmenter.fits.get(LABELS):
            benign = _shares(networks_tumor | (classes == TUMOR))  # a stroke of Other leaves this alone
            tumor = benign > 0
            benign[tumor] *= labels(features[tumor])[:, 0] - 1 - added[tumor, 0] * (2 / MOST_LEAD)
            own = self._benign[_tokens(window)]
            own[...] = benign[: own.shape[0], : own.shape[1]]
        return classes[:rows, :columns]

    def finished(self, classes: np.ndarray, window: Window) -> np.ndarray:
        """Apply what labels taught. That looks across blocks, so only the whole slide's answer is final."""
        if LABELS not in self._segmenter.fits:
            return classes
        return without_benign(classes, self._benign[_tokens(window)])

    def features(self, window: Window, cells: np.ndarray) -> np.ndarray:
        """Return the features at (n, 2) cells within a window."""
        reading = self._read(self._slide, window, self._tissue, keep=self._keep)
        rows, columns = ((cells - [span.start for span in window]) // TOKEN_CELLS).T
        return reading.token_features[rows, columns]

    def tumor_sample(self) -> np.ndarray:
        """Return a sample of what the network itself calls tumor, once every window has had its `classes`.

        A row has the share of the tissue that it stands for, a cell's row and column, and its features.
        """
        if not self._samples:
            return np.zeros((0, 3 + TOKEN_FEATURES), np.float32)
        counts, ranks, rows = zip(*(each for _, each in sorted(self._samples.items())), strict=True)
        sample = np.vstack(rows)[np.concatenate(ranks).argsort()[:SAMPLE]]
        share = sum(counts) / max(int(np.count_nonzero(self._tissue[MIDDLES])) * len(sample), 1)
        return np.column_stack([np.full(len(sample), share), sample]).astype(np.float32)

    def _sample(self, reading: Reading, corner: np.ndarray, tumor: np.ndarray) -> None:
        """Each token draws a number, and the slide's sample is those with the lowest."""
        place = int(corner[0]), int(corner[1])
        tokens = np.argwhere(tumor)
        ranks = random_from(self._key, place).random(len(tokens))
        first = ranks.argsort()[:SAMPLE]
        features = reading.token_features[tuple(tokens[first].T)]
        rows = np.hstack([corner + tokens[first] * TOKEN_CELLS, features], dtype=np.float32)
        self._samples[place] = len(tokens), ranks[first], rows


def _shares(cells: np.ndarray) -> np.ndarray:
    """Return the share of each token's cells that are true."""
    shape = cells.shape[1] // TOKEN_CELLS, cells.shape[0] // TOKEN_CELLS
    return cv2.resize(cells.astype(np.float32), shape, interpolation=cv2.INTER_AREA)


def _tokens(window: Window) -> tuple[slice, ...]:
    return tuple(slice(span.start // TOKEN_CELLS, -(-span.stop // TOKEN_CELLS)) for span in window)


@lru_cache(maxsize=1)
def _reader(segmenter: Segmenter, device: torch.device) -> Reader:
    return Reader(segmenter, device)
