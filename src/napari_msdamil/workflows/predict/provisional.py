"""A slide's answer and maps from the patches that have been scored so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

import numpy as np
from scipy.spatial import KDTree

from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Interim, Progress, redraw_pause
from napari_msdamil.encoding.features import Focus
from napari_msdamil.exports.wording import short_answer
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.score import Score
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.predict.order import SampleFirst
from napari_msdamil.workflows.predict.scoring import Scoring
from napari_msdamil.workflows.region import scores_from

NEIGHBOURS = 4


@dataclass(eq=False, kw_only=True, repr=False)
class Provisional(Score, Interim):
    """An estimate from `seen` of a slide's `patches`, which `predict` emits as it works. It cannot be stored.

    Its maps cover all the tissue that will be `scored`.
    """

    slide: str
    scored: Map
    seen: int
    patches: int
    draft: bool = False
    unfamiliar: bool = False
    notes: Sequence[str] = ()

    @property
    def headline(self) -> str:
        answer = (
            f"not reliable (the model gives {short_answer(self)})"
            if self.unfamiliar
            else self.task.wording.headline(self.scores)
        )
        return f"Provisional{' (draft model)' * self.draft}: {answer}"

    @property
    def heat_output(self) -> str:
        return self.task.wording.mapped_output

    @property
    def basis(self) -> str:
        return f"from {self.seen:,} of {self.patches:,} patches"

    def __str__(self) -> str:
        return f"{self.headline}, {self.basis} of {Path(self.slide).name}"


def score_all(
    scoring: Scoring, blank: Result, task: Task, scored: Map, focus: Focus | None, progress: Progress
) -> dict[str, Outputs]:
    """Return each view's outputs, and meanwhile emit provisional answers with the notes of `blank`."""
    outputs = scoring.outputs
    order = SampleFirst([grid for own in outputs.values() for grid in own.grids], focus)
    shown = -np.inf
    moved = monotonic()
    view = None
    for _ in scoring.batches(scoring.all_rows, progress, order):
        if focus and (box := focus()) != view:
            moved = monotonic()
            view = box
        if monotonic() - shown > redraw_pause(monotonic() - moved) and _can_estimate(outputs, order):
            so_far = provisional(blank, task, outputs, scored)
            order.follow(so_far.attention)
            progress.emit(so_far)
            shown = monotonic()
    return outputs


def _can_estimate(outputs: Mapping[str, Outputs], order: SampleFirst) -> bool:
    """Whether the first sample has been scored, and not yet everything."""
    known = [is_known(values) for own in outputs.values() for values in own.values]
    return order.has_sample(known) and not all(each.all() for each in known)


def provisional(blank: Result, task: Task, outputs: Mapping[str, Outputs], scored: Map) -> Provisional:
    """In the answer, each patch not yet seen counts as the nearest one that is. The maps blend several.

    So a patch counts for the tissue around it, and dense looks at the screen or at hot spots bias nothing.
    """

    def estimate(neighbours: int) -> Result:
        whole = {}
        for view, own in outputs.items():
            scales = zip(own.grids, own.values, strict=True)
            whole[view] = replace(own, values=[filled(grid.cells, each, neighbours) for grid, each in scales])
        return scores_from(blank, task, whole)

    maps = estimate(NEIGHBOURS)
    known = np.concatenate([is_known(values) for own in outputs.values() for values in own.values])
    return Provisional(
        probabilities=estimate(1).probabilities,
        attention=maps.attention if maps.attends else maps.evidence(task.wording.mapped_output),
        attends=maps.attends,
        task=task,
        slide=blank.slide,
        scored=scored,
        seen=int(known.sum()),
        patches=len(known),
        draft=blank.draft,
        unfamiliar=blank.unfamiliar,
        notes=blank.notes,
    )


def is_known(values: np.ndarray) -> np.ndarray:
    """Return which patches of one scale's `Outputs.values` have been scored."""
    return ~np.isnan(values[0, :, 0])


def filled(places: np.ndarray, values: np.ndarray, neighbours: int) -> np.ndarray:
    """Return one scale's `values` with each gap filled from the nearest scored patches."""
    known = is_known(values)
    rows = np.flatnonzero(known)
    distances, near = KDTree(places[rows]).query(places[~known], range(1, min(neighbours, len(rows)) + 1))
    weights = distances.clip(1) ** -2.0
    weights /= weights.sum(axis=1, keepdims=True)
    whole = values.copy()
    whole[:, ~known] = np.einsum("npkc,pk->npc", values[:, rows[near]], weights)
    return whole
