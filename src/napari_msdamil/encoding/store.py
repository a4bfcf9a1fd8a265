"""Features in the cache, patch by patch, so that none is encoded twice."""

import sys
from pathlib import Path

import numpy as np

from napari_msdamil.cache.arrays import CHUNK_ROWS, entry
from napari_msdamil.cache.eviction import added, size_of
from napari_msdamil.cache.leases import hold
from napari_msdamil.core.arrays import read_array, write_array
from napari_msdamil.core.files import atomic_folder
from napari_msdamil.core.keys import digest
from napari_msdamil.core.temporary import remove

PLACE = 4
"""A stored row begins with its patch's row and column, which take the room of this many features."""


class FeatureStore:
    """The features of any patches of one lattice: one entry of the cache, with a piece for each write."""

    def __init__(self, key: str) -> None:
        self.folder = entry(key)

    def read(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return which of (n, 2) cells are stored and, if any is, n rows of which those are filled in."""
        hold(self.folder)
        wanted = _places(cells).view(np.int64)[:, 0]
        known = np.zeros(len(cells), bool)
        features = None
        for path in sorted(self.folder.glob("[!.]*")):
            if known.all():
                break
            if (piece := _read(path)) is None:
                continue
            stored = np.ascontiguousarray(piece[:, :PLACE]).view(np.int64)[:, 0]
            order = np.argsort(stored)
            source = order[np.searchsorted(stored, wanted, sorter=order).clip(max=len(stored) - 1)]
            if (new := (stored[source] == wanted) & ~known).any():
                if features is None:
                    features = np.empty((len(cells), piece.shape[1] - PLACE), np.float16)
                features[new] = piece[source[new], PLACE:].view(np.float16)
                known |= new
        return known, features

    def write(self, cells: np.ndarray, features: np.ndarray) -> None:
        hold(self.folder)
        path = self.folder / digest(cells)[:16]
        with atomic_folder(path, flush=False) as temporary:
            rows = np.hstack([_places(cells), features.view(np.uint16)])
            write_array(temporary, rows, (CHUNK_ROWS,), compress=False)
        added(size_of(path))


def _places(cells: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(cells, np.int32).view(np.uint16)


def _read(path: Path) -> np.ndarray | None:
    try:
        return read_array(path, sys.maxsize)[0]
    except ValueError:
        remove(path)
        return None
