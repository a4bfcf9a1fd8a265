"""From the members' outputs on a slide to its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.familiarity import Signature, Spread, unfamiliar_aspects
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.regions import within
from napari_msdamil.workflows.predict.region import scores_from
from napari_msdamil.workflows.survey import Survey


def answer(
    blank: Result,
    classes: Sequence[str],
    members: Sequence[Member],
    outputs: Mapping[str, Sequence[np.ndarray]],
    grids: Mapping[str, Sequence[Grid]],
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


def with_tissue(result: Result, surveyed: Survey) -> Result:
    """Add the tissue that each member's patches cover, by which a region's patches are picked later."""
    for view, member in result.members.items():
        if member.outputs:
            keep = surveyed.views[view][0].keep
            tissue = surveyed.scored if keep is None else within(surveyed.scored, keep)
            member.outputs = replace(member.outputs, tissue=tissue, slivers=keep is None)
    return result
