"""`PatchSource`, and the `Survey` of patches that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.outputs import tissue_shares
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.tissues.regions import within

T = TypeVar("T")
SIGNATURE_PATCHES = 64
ATTENDED_PATCHES = 16


class PatchSource(ABC):
    """Where a case's patches come from: its slide's pixels, or another program's files of features.

    `path` is the slide's, which need not exist.
    """

    path: Path

    @property
    @abstractmethod
    def slide(self) -> Slide:
        """The slide. If it is not here, this raises a `SlideError`."""

    @property
    @abstractmethod
    def fingerprints(self) -> list[str]:
        """Those of the slide's image, if it is here, and then of its features, if they are imported."""

    @property
    def fingerprint(self) -> str:
        return self.fingerprints[0]

    @property
    @abstractmethod
    def content_key(self) -> str:
        """Changes with anything that changes the patches, but not when their files are moved."""

    @abstractmethod
    def look_up(self, by_fingerprint: Mapping[str, T]) -> T | None:
        """Return this case's item."""

    @abstractmethod
    def blank(self, **fields: Any) -> Result:
        """Return a result that has no score yet."""

    @abstractmethod
    def survey(self, regions: Map | None, settings: Resolved, progress: Progress) -> "Survey":
        """Return the patches of all tissue, or of that within `regions`, whatever the method's views."""

    @abstractmethod
    def patches(self, area: Map, settings: Resolved, keep: Map | None = None) -> list[Patches]:
        """Return each scale's patches in `area` and the compartment `keep`, or none if a scale has none."""

    @abstractmethod
    def area(self, surveyed: "Survey") -> float:
        """Return the mm² of tissue that the score is based on."""

    def drawable(self, result: Result, progress: Progress) -> Result:
        """Return the result with only those maps that can be put on the slide."""
        return result


@dataclass(frozen=True, eq=False)
class Survey:
    """`views` has the patches at each scale, for each view that this slide has any of.

    `scored` is the tissue that they cover, whichever the view.
    `overview` is the plain tissue at the finest scale. Its rows `filled`, with little glass, show whether the
    slide is familiar, so that a specimen's outline does not count.
    """

    source: PatchSource
    scored: Map
    moments: np.ndarray
    overview: Patches
    filled: np.ndarray
    views: dict[str, list[Patches]]
    mask: Map | None
    treatment: dict[str, str]
    notes: list[str]

    @property
    def area(self) -> float:
        return self.source.area(self)

    @property
    def grids(self) -> dict[str, list[Grid]]:
        return {view: [each.grid for each in scales] for view, scales in self.views.items()}

    @cached_property
    def seen(self) -> dict[str, Map]:
        """The tissue that each view's patches show."""
        keeps = {view: scales[0].keep for view, scales in self.views.items()}
        return {
            view: self.scored if keep is None else within(self.scored, keep) for view, keep in keeps.items()
        }

    @cached_property
    def shares(self) -> dict[str, list[np.ndarray]]:
        """How much of each patch of `views` is that tissue."""
        return {view: tissue_shares(grids, self.seen[view]) for view, grids in self.grids.items()}

    @property
    def typical(self) -> np.ndarray:
        """A sample of the rows `filled`."""
        return self.filled[self.overview.take(self.filled).sample(SIGNATURE_PATCHES)]

    def attended(self, attention: Map) -> np.ndarray:
        """Return those of the rows `filled` on which this map is highest."""
        heat = attention.at(*self.overview.grid.centres()[self.filled].T)
        known = np.flatnonzero(np.isfinite(heat))
        return np.sort(self.filled[known[np.argsort(-heat[known], kind="stable")[:ATTENDED_PATCHES]]])
