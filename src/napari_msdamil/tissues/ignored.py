"""`Ignored`: the tissue of a slide that a model's rules leave out, and the patches that show any of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from napari_msdamil.core.maps import Map
from napari_msdamil.tissues.patches import Patches

NEIGHBOURS = 4
EDGE = 0.05
"""In µm. Patches that overlap by less only share an edge."""


@dataclass(frozen=True, eq=False)
class Ignored:
    """`marked` says which of the finest scale's `patches` are ignored."""

    patches: Patches
    marked: np.ndarray

    @classmethod
    def from_sample(cls, patches: Patches, rows: np.ndarray, matches: np.ndarray) -> "Ignored":
        """A patch outside the sample `rows` has no features. It is ignored if any of its nearest ones is."""
        marked = np.zeros(len(patches), bool)
        marked[rows] = matches
        unknown = np.setdiff1d(np.arange(len(patches)), rows)
        if len(unknown) and matches.any() and patches.grid.is_placed:
            centres = patches.grid.centres()
            near = KDTree(centres[rows]).query(centres[unknown], range(1, min(NEIGHBOURS, len(rows)) + 1))[1]
            marked[unknown] = matches[near].any(axis=1)
        return cls(patches, marked)

    @cached_property
    def map(self) -> Map:
        painted = self.patches.grid.add_up(self.marked.astype(float))
        return replace(painted, values=painted.values > 0, span=1)

    def clear(self, patches: Patches, rows: np.ndarray) -> np.ndarray:
        """Return those of the rows whose patches, at any scale and in any variant, show no ignored tissue."""
        if not patches.grid.is_placed:  # then there is one scale, with the same rows
            return rows[~self.marked[rows]]
        centres, sides = patches.take(rows).squares()
        gaps = self._tree.query(centres, p=np.inf)[0]
        return rows[gaps > (sides + self.patches.grid.length) / 2 - EDGE]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.patches.grid.centres()[self.marked])
