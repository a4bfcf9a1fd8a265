"""From the members' outputs on a slide to its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import logsumexp

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.ensemble import Member, combine
from napari_msdamil.methods.familiarity import Signature, Spread, unfamiliar_aspects
from napari_msdamil.slides.grid import Grid
from napari_msdamil.storage.result import Result, Score

Outputs = Mapping[str, Sequence[torch.Tensor]]
Grids = Mapping[str, Sequence[Grid]]


def answer(
    blank: Result,
    classes: Sequence[str],
    members: Sequence[Member],
    outputs: Outputs,
    grids: Grids,
    familiar: tuple[dict[str, Spread], Signature],
) -> Result:
    """Fill a result in. `outputs` and `grids` have each scale of the views that the slide has."""
    present = [member for member in members if member.view in outputs]
    each = {member.view: member.probabilities(outputs[member.view]) for member in present}
    combined = combine(list(each.values()), [member.weight for member in present])
    maps = heatmaps(present, outputs, grids, int(combined.argmax()))
    notes = [
        *blank.notes,
        *(f"The {m.view} member saw none of its tissue and has no say." for m in members if m not in present),
    ]
    if aspects := unfamiliar_aspects(*familiar):
        notes.append(
            f"This slide is unlike the training slides in its {' and '.join(aspects)}: distrust its score."
        )
    return replace(
        blank,
        probabilities=dict(zip(classes, combined.tolist(), strict=True)),
        attention=mean_heatmap(present, maps),
        members={
            view: Score(probabilities=dict(zip(classes, p.tolist(), strict=True)), attention=maps[view])
            for view, p in each.items()
        },
        notes=notes,
        unfamiliar=bool(aspects),
    )


def heatmaps(
    members: Sequence[Member], outputs: Outputs, grids: Grids, predicted: int
) -> dict[str, dict[float, Map]]:
    return {
        member.view: {
            grid.scale: grid.paint(member.heat(each, predicted))
            for grid, each in zip(grids[member.view], outputs[member.view], strict=True)
        }
        for member in members
    }


def mean_heatmap(members: Sequence[Member], maps: dict[str, dict[float, Map]]) -> dict[float, Map]:
    """Average the members where they have values. Attention logits first lose their arbitrary offsets."""
    first = maps[members[0].view]
    if len(members) == 1:
        return first
    offsets = dict.fromkeys(maps, 0.0)
    if members[0].networks[0].settings.recipe.pooling == "attention":
        for view, scales in maps.items():
            offsets[view] = logsumexp(
                np.concatenate([m.values[~np.isnan(m.values)] for m in scales.values()])
            )

    def mean(scale: float) -> np.ndarray:
        stack = np.ma.masked_invalid([maps[view][scale].values - offsets[view] for view in maps])
        return stack.mean(axis=0).filled(np.nan).astype(np.float32)

    return {scale: replace(found, values=mean(scale)) for scale, found in first.items()}
