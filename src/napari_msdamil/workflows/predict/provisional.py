"""A slide's answer and maps from the patches that have been scored so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Interim
from napari_msdamil.exports.wording import short_answer
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.score import Score
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.predict.region import scores_from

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
            f"not reliable (leans to {short_answer(self)})"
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


def provisional(blank: Result, task: Task, outputs: Mapping[str, Outputs], scored: Map) -> Provisional:
    """In the answer, each patch not yet seen counts as the nearest one that is. The maps blend several.

    So a patch counts for the tissue around it, and dense looks at the screen or at hot spots bias nothing.
    """
    nearest = {}
    blended = {}
    for view, own in outputs.items():
        guesses = [_guessed(grid.cells, values) for grid, values in zip(own.grids, own.values, strict=True)]
        nearest[view] = replace(own, values=[each[0] for each in guesses])
        blended[view] = replace(own, values=[each[1] for each in guesses])
    maps = scores_from(blank, task, blended)
    known = np.concatenate([is_known(values) for own in outputs.values() for values in own.values])
    return Provisional(
        probabilities=scores_from(blank, task, nearest).probabilities,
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


def _guessed(cells: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` with its gaps filled: by the nearest patch, and by the nearest few."""
    known = is_known(values)
    rows = np.flatnonzero(known)
    distances, near = KDTree(cells[rows]).query(cells[~known], range(1, min(NEIGHBOURS, len(rows)) + 1))
    weights = distances.clip(1) ** -2.0
    weights /= weights.sum(axis=1, keepdims=True)
    nearest = values.copy()
    nearest[:, ~known] = values[:, rows[near[:, 0]]]
    blended = values.copy()
    blended[:, ~known] = np.einsum("npkc,pk->npc", values[:, rows[near]], weights)
    return nearest, blended
