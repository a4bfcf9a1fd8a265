"""`PatchSource`, and the `Survey` of patches that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.outputs import tissue_shares
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.ignored import Ignored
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
    `ignored` is what a model's rules leave out. The `views` still have it, so pass their rows to `clear`.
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
    ignored: Ignored | None = None

    @cached_property
    def finest(self) -> Patches:
        """The plain patches that are scored, at the finest scale. Patterns and rules are about these."""
        if whole := self.views.get("whole"):
            return min(whole, key=lambda each: each.grid.scale)
        return self.overview.take(self.overview.grid.within(self.scored))

    @property
    def ignored_map(self) -> Map | None:
        return self.ignored.map if self.ignored else None

    def require_linked_scales(self) -> None:
        if not self.finest.grid.is_placed and any(len(scales) > 1 for scales in self.views.values()):
            raise SlideError(f"{self.source.path}: its features have no positions to join their scales by.")

    def clear(self, patches: Patches, rows: np.ndarray) -> np.ndarray:
        """Return the rows that show no ignored tissue."""
        return self.ignored.clear(patches, rows) if self.ignored else rows

    def ignoring(self, ignored: Ignored, sampled: Mapping[str, list[np.ndarray]]) -> "Survey":
        """Take tissue out. A view is lost if, at some scale, none is left of its rows that are `sampled`."""
        self.require_linked_scales()
        views = {
            view: scales
            for view, scales in self.views.items()
            if all(len(ignored.clear(*each)) for each in zip(scales, sampled[view], strict=True))
        }
        if not views or ignored.marked.all():
            raise SlideError(
                f"{self.source.path}: nothing is left to score. At some scale, every patch shows tissue that "
                "the model ignores."
            )
        scored = replace(self.scored, values=self.scored.values & ~ignored.map.resample(self.scored).values)
        note = f"{ignored.marked.mean():.1%} of the patches show tissue that the model ignores."
        return replace(self, scored=scored, views=views, notes=[*self.notes, note], ignored=ignored)

    def cleared(self) -> "Survey":
        """Return the survey with only those patches in its `views` that show no ignored tissue."""
        if not self.ignored:
            return self
        views = {
            view: [each.take(self.clear(each, np.arange(len(each)))) for each in scales]
            for view, scales in self.views.items()
        }
        return replace(self, views=views)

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
        rows = self.filled[self.overview.take(self.filled).sample(SIGNATURE_PATCHES)]
        return left if len(left := self.clear(self.overview, rows)) else rows

    def attended(self, attention: Map) -> np.ndarray:
        """Return those of the rows `filled` on which this map is highest."""
        heat = attention.at(*self.overview.grid.centres()[self.filled].T)
        known = np.flatnonzero(np.isfinite(heat))
        return np.sort(self.filled[known[np.argsort(-heat[known], kind="stable")[:ATTENDED_PATCHES]]])
