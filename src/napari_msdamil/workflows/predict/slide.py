"""Predicting one slide, with heatmaps that fill in as it goes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from time import monotonic

import torch

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress, redraw_pause
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.features import (
    Batch,
    Focus,
    nearest_first,
    sampled_features,
    split,
    stream_features,
)
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.familiarity import signature_of
from napari_msdamil.methods.networks.extractors import rooted
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide, as_slide
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.workflows.embed import Tools, signature_sample
from napari_msdamil.workflows.predict.answer import answer, heatmaps, mean_heatmap, with_tissue
from napari_msdamil.workflows.segment.slide import segment
from napari_msdamil.workflows.survey import Survey, survey

ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Partial:
    """The heatmap of each scale so far; NaN where it is not known yet."""

    attention: dict[float, Map]


@dataclass(frozen=True, eq=False)
class _Part:
    """One member's patches at one scale."""

    member: Member
    scale: int
    patches: Patches

    def blank(self, classes: int) -> torch.Tensor:
        return torch.full((len(self.member.networks), len(self.patches), 1 + classes), torch.nan)


@in_use()
@despite_damage
def predict(
    model: Model,
    slide: Slide | PathLike,
    *,
    mpp: float | None = None,
    regions: Map | None = None,
    mask: Map | None = None,
    with_mask: bool = False,
    focus: Focus | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result:
    """Score a slide's tissue, or that within the boolean map `regions`.

    `mask` replaces the model's segmenter, and `with_mask` adds a tumor/stroma mask even if the model needs
    none. `focus` returns what is on screen: that is done first, and `Partial` heatmaps are emitted.
    """
    progress, slide = progress or Progress(), as_slide(slide, mpp)
    tools = Tools(replace(model.settings, device=device), model.backbone(), model.segmenter)
    progress.start("Finding tissue", 1)
    found = survey(slide, regions, mask, tools.settings, tools.segmenter, progress)
    progress.advance(0 if found.mask else 1)
    members = [member for member in model.members if member.view in found.views]
    if not members:
        raise SlideError(f"{slide.path}: it has none of the tissue that this model scores.")
    outputs = _outputs(members, found, tools, len(model.classes), focus, progress)
    overview = sampled_features([signature_sample(found)], tools.encoder, progress.quiet())[0]
    mask = found.mask
    if mask is None and with_mask:
        mask = segment(slide, device=device, progress=progress)
    notes = [*found.notes, *_differences(model, found)]
    trained_on = slide.fingerprint in model.training
    if trained_on:
        notes.append("The model was trained on this slide, so its score says nothing about new patients.")
    blank = Result.of(
        slide, model=model.fingerprint, mask=mask, notes=notes, trained_on=trained_on, held_out=model.held_out
    )
    familiar = model.spreads, signature_of(overview, found.moments)
    return with_tissue(answer(blank, model.classes, model.members, outputs, found.grids, familiar), found)


def _outputs(
    members: list[Member], found: Survey, tools: Tools, classes: int, focus: Focus | None, progress: Progress
) -> dict[str, list[torch.Tensor]]:
    parts = [_Part(member, *each) for member in members for each in enumerate(found.views[member.view])]
    filled = [part.blank(classes) for part in parts]
    outputs = {
        m.view: [each for each, part in zip(filled, parts, strict=True) if part.member is m] for m in members
    }
    drawn, moved, view = 0.0, monotonic(), None
    stream = _from_pixels if tools.settings.reads_pixels else _from_features
    for batch, values in stream(parts, tools, focus, progress):
        filled[batch.part][:, batch.rows] = values
        if focus and (box := focus()) != view:
            moved, view = monotonic(), box
        if focus and monotonic() - drawn > redraw_pause(monotonic() - moved):
            leading = int(sum(each[..., 1:].nansum(dim=(0, 1)) for each in filled).argmax())  # type: ignore[union-attr]
            progress.emit(Partial(mean_heatmap(members, heatmaps(members, outputs, found.grids, leading))))
            drawn = monotonic()
    return outputs


def _from_features(
    parts: Sequence[_Part], tools: Tools, focus: Focus | None, progress: Progress
) -> Iterator[tuple[Batch, torch.Tensor]]:
    """The final outputs come from the finished features in fixed pieces, so no order can change a bit."""
    patches = [part.patches for part in parts]
    for batch, features in stream_features(patches, tools.encoder, progress, focus):
        part = parts[batch.part]
        if len(features) == len(part.patches):
            for piece in split(batch.part, part.patches, ROWS_AT_ONCE):
                yield piece, part.member.outputs(part.scale, rooted(features[piece.rows]))
        elif focus:
            yield batch, part.member.outputs(part.scale, rooted(features))


def _from_pixels(
    parts: Sequence[_Part], tools: Tools, focus: Focus | None, progress: Progress
) -> Iterator[tuple[Batch, torch.Tensor]]:
    patches = [part.patches for part in parts]
    for network in {network for part in parts for network in part.member.networks}:
        network.to(choose_device(tools.settings.device))

    def work(batch: Batch) -> torch.Tensor:
        part = parts[batch.part]
        return part.member.outputs(part.scale, part.patches[batch.rows])

    batches = [
        batch
        for index, each in enumerate(patches)
        for batch in split(index, each, min(tools.encoder.batch, 8))
    ]
    progress.start("Encoding", sum(map(len, patches)))
    for batch, values in in_threads(work, nearest_first(batches, patches, focus)):
        yield batch, values
        progress.advance(len(batch.rows))


def _differences(model: Model, found: Survey) -> list[str]:
    usual = {name: max(counts, key=counts.__getitem__) for name, counts in model.treatment.items()}
    return [
        f"This slide was scored on {found.treatment[name]}, but the model was trained on {kind}."
        for name, kind in usual.items()
        if found.treatment[name] != kind
    ]
