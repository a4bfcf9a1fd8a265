"""The patches of a cohort that are most like the one at a place."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.features import sampled_features
from napari_msdamil.methods.patterns.discriminant import SEEDS
from napari_msdamil.methods.patterns.rule import Rule
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.models.model import Model
from napari_msdamil.workflows.imported import Folders, with_features
from napari_msdamil.workflows.patterns.find import cases_for
from napari_msdamil.workflows.patterns.index import Example, Index, index_of
from napari_msdamil.workflows.patterns.selection import Selection
from napari_msdamil.workflows.sources.base import PatchSource
from napari_msdamil.workflows.survey import as_source, open_source

COUNT, PER_PATIENT = 48, 3
ITSELF = 1 - 1e-5
ALIKE = 0.7
"""A patch with this cosine to the mean of the most similar ones counts as the same tissue."""


class Matches(list[Example]):
    """The patches most like the `wanted` one first. `train(ignore=[matches])` leaves such tissue out."""

    def __init__(
        self, index: Index, wanted: Example, point: np.ndarray, count: int, per_patient: int
    ) -> None:
        cosines = index.similarities(point)
        others = np.flatnonzero(cosines < ITSELF)
        rows = index.best(others, cosines[others], count, per_patient)
        super().__init__(index.example(row, float(cosines[row])) for row in rows)
        self.wanted = wanted
        self._index = index
        self._seeds = np.sort(index.best(np.arange(len(cosines)), cosines, SEEDS, PER_PATIENT))

    @property
    def selection(self) -> Selection:
        """What ignoring such tissue would leave out."""
        index = self._index
        cosines = index.similarities(index.coordinates[self._seeds].mean(axis=0))
        return Selection.of(index, np.union1d(self._seeds, np.flatnonzero(cosines > ALIKE)))

    @property
    def rule(self) -> Rule:
        return self.selection.rule


@in_use()
def similar(
    model: Model,
    slide: Slide | PathLike,
    position: tuple[float, float],
    cohort: Sequence[Case] | PathLike,
    *,
    count: int = COUNT,
    per_patient: int = PER_PATIENT,
    mpp: float | None = None,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Matches:
    """Return the cohort's patches that look most like one of a slide, the most alike first.

    Args:
        model: Says which encoder to use, and what to pay attention to.
        slide: An open slide, or its path. It need not be in the cohort.
        position: (y, x) in µm. The patch there, at the finest scale, is looked for and is not returned.
        cohort: Cases, a cohort table, a study, or a folder of slides.
        count: The most patches to return, with at most `per_patient` from one patient.
        mpp: The slide's µm/px, in place of what its file or the cohort states.
        features: For a model of imported features, their folder, or one for each scale.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        progress: Hears of the work, and can cancel it.
    """
    if min(count, per_patient) < 1:
        raise InputError("count and per_patient must be at least 1.")
    progress = progress or Progress()
    model = with_features(model, features, patch_side)
    cases = cases_for(model, cohort, Choices(), progress)
    path = None if mpp or isinstance(slide, Slide) else Path(slide).resolve()
    own = next((case for case in cases if case.slide.resolve() == path), None)
    source = open_source(own, model.settings) if own else as_source(slide, mpp, model.settings)
    index = index_of(model, cases, device, progress)
    return similar_to(index, own or Case(source.path), source, position, progress, count, per_patient)


@despite_damage
def similar_to(
    index: Index,
    case: Case,
    source: PatchSource,
    position: tuple[float, float],
    progress: Progress,
    count: int = COUNT,
    per_patient: int = PER_PATIENT,
) -> Matches:
    """Look for the finest patch at (y, x) µm of a case's `source`."""
    patches = source.survey(None, index.tools.settings, progress).overview
    if not patches.grid.is_placed:
        raise InputError(f"{source.path}: its features do not state where their patches lie.")
    gaps = np.abs(patches.grid.centres() - position).max(axis=1)
    if not gaps.min() <= patches.grid.length / 2:
        raise InputError(
            f"{source.path}: there is no patch of tissue at y {position[0]:.0f}, x {position[1]:.0f} µm."
        )
    row = gaps.argmin(keepdims=True)
    (features,) = sampled_features([(patches, row)], index.tools.encoder, progress)
    wanted = Example.of(case, patches.grid.take(row))
    return Matches(index, wanted, index.space.coordinates(features)[0], count, per_patient)
