"""Scores from stored outputs, of a whole slide or of a part of it. Neither the model nor torch is needed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import Outputs, mean_maps, tissue_shares
from napari_msdamil.methods.pooling.base import combine
from napari_msdamil.methods.score import Score
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.regions import within


def scores_from(blank: Result, task: Task, outputs: Mapping[str, Outputs]) -> Result:
    """Fill in a result's probabilities and maps from each member's outputs, by view."""
    each = {view: own.probabilities() for view, own in outputs.items()}
    combined = combine(list(each.values()), [own.weight for own in outputs.values()])
    main = task.outputs.index(task.wording.main_output(task.scores(combined)))
    members = {
        view: Score(
            probabilities=dict(zip(task.outputs, each[view].tolist(), strict=True)),
            attention=own.heat(main),
            attends=own.attends,
            outputs=own,
            task=task,
        )
        for view, own in outputs.items()
    }
    attends = all(member.attends for member in members.values())
    return replace(
        blank,
        probabilities=dict(zip(task.outputs, combined.tolist(), strict=True)),
        attention=mean_maps([member.attention for member in members.values()], of_attention=attends),
        attends=attends,
        members=members,
        task=task,
    )


def predict_region(result: Result, regions: Map) -> Result:
    """Return the answer for part of a slide, as `predict` would, without encoding anything.

    Args:
        result: The slide's prediction.
        regions: A boolean map of the part, as from `read_regions` or `regions_map`.
    """
    if not result.all_outputs:
        raise InputError(f"The result of {result.slide} has no scores of patches. Predict the slide first.")
    parts = {view: _part(each.outputs, regions) for view, each in result.members.items() if each.outputs}
    if not (present := {view: part for view, part in parts.items() if all(map(len, part.grids))}):
        raise InputError("The region holds too little of the tissue that was scored.")
    return scores_from(replace(result, inputs=""), result.task, present)


def _part(outputs: Outputs, regions: Map) -> Outputs:
    area = regions if outputs.tissue is None else within(_around(outputs.tissue, regions), regions)
    part = outputs.take([grid.within(area, slivers=outputs.slivers) for grid in outputs.grids])
    return replace(part, tissue=area, shares=tissue_shares(part.grids, area) if part.shares else ())


def _around(tissue: Map, regions: Map) -> Map:
    """Return the part of a map that spans `regions`, so that a small region of a large slide is quick."""
    window = []
    for axis, centres in enumerate(tissue.centres()):
        used = regions.centres()[axis][regions.values.any(axis=1 - axis)]
        low, high = (used[0] - regions.cell, used[-1] + regions.cell) if len(used) else (0, 0)
        first = min(int(np.searchsorted(centres, low)), len(centres) - 1)
        window.append(slice(first, np.searchsorted(centres, high) + 1))
    y, x = (corner + part.start * tissue.cell for corner, part in zip(tissue.origin, window, strict=True))
    return Map(tissue.values[*window], tissue.cell, (y, x))
