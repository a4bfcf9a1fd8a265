"""From the members' outputs on a slide to its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.familiarity import Signature, Spread, unfamiliar_aspects
from napari_msdamil.methods.outputs import mean_maps
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.regions import within
from napari_msdamil.workflows.predict.region import scores_from
from napari_msdamil.workflows.survey import Survey

Tensors = Mapping[str, Sequence[torch.Tensor]]
Grids = Mapping[str, Sequence[Grid]]


def answer(
    blank: Result,
    classes: Sequence[str],
    members: Sequence[Member],
    outputs: Tensors,
    grids: Grids,
    familiar: tuple[dict[str, Spread], Signature],
) -> Result:
    """Fill a result in. `outputs` and `grids` have each scale of the views that the slide has."""
    present = [member for member in members if member.view in outputs]
    placed = {member.view: member.placed(outputs[member.view], grids[member.view]) for member in present}
    notes = [
        *blank.notes,
        *(f"The {m.view} member saw none of its tissue and has no say." for m in members if m not in present),
    ]
    if aspects := unfamiliar_aspects(*familiar):
        notes.append(
            f"This slide is unlike the training slides in its {' and '.join(aspects)}: distrust its score."
        )
    return replace(scores_from(blank, classes, placed), notes=notes, unfamiliar=bool(aspects))


def with_tissue(result: Result, found: Survey) -> Result:
    """Add the tissue that each member's patches cover, by which a region's patches are picked later."""
    for view, member in result.members.items():
        if member.outputs:
            keep = found.views[view][0].keep
            tissue = found.scored if keep is None else within(found.scored, keep)
            member.outputs = replace(member.outputs, tissue=tissue, slivers=keep is None)
    return result


def heatmaps(
    members: Sequence[Member], outputs: Tensors, grids: Grids, predicted: int
) -> dict[str, dict[float, Map]]:
    return {m.view: m.placed(outputs[m.view], grids[m.view]).heat(predicted) for m in members}


def mean_heatmap(members: Sequence[Member], maps: dict[str, dict[float, Map]]) -> dict[float, Map]:
    attends = members[0].networks[0].settings.recipe.pooling == "attention"
    return mean_maps(list(maps.values()), of_attention=attends)
