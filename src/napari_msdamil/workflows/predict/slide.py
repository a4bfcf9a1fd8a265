"""Predicting one slide, with provisional answers as it goes."""

from dataclasses import replace

import numpy as np

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.features import Focus, sampled_features
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.methods.familiarity import Signature, signature_of
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result, regions_key
from napari_msdamil.workflows.answer import answer, flagged
from napari_msdamil.workflows.imported import Folders, with_features
from napari_msdamil.workflows.predict.provisional import score_all
from napari_msdamil.workflows.predict.quick import quick_note, score_quickly
from napari_msdamil.workflows.predict.scoring import Scoring
from napari_msdamil.workflows.segment.slide import segment
from napari_msdamil.workflows.sources.base import PatchSource, Survey
from napari_msdamil.workflows.sources.samples import signature_sample
from napari_msdamil.workflows.survey import as_source, survey
from napari_msdamil.workflows.tools import Tools


@in_use()
@despite_damage
def predict(
    model: Model,
    slide: Slide | PatchSource | PathLike,
    *,
    mpp: float | None = None,
    regions: Map | None = None,
    mask: Map | None = None,
    with_mask: bool = False,
    quick: bool = False,
    focus: Focus | None = None,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result:
    """Score a slide's tissue, and return the probabilities with a map for each scale.

    Args:
        model: What `train` or `load_model` returned.
        slide: An open slide, or its path, or that of its imported features.
        mpp: The µm/px, in place of what the file states.
        regions: A boolean map. Only the tissue within it is scored.
        mask: A tumor/stroma mask, in place of that of the model's segmenter.
        with_mask: Add a tumor/stroma mask to the result even if the model needs none.
        quick: Encode only the coarsest scale whole, and the finer ones where that points and in a sample.
        focus: Returns the box on screen, which is encoded early. It changes no final answer.
        features: For a model of imported features, their folder, or one for each scale.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        progress: Is told how far the work is, gets each `Provisional` answer, and can cancel it.
    """
    progress = progress or Progress()
    source = as_source(slide, mpp, with_features(model, features, patch_side).settings)
    result, signature = examine(model, source, regions, mask, focus, device, progress, quick=quick)
    if result.mask is None and with_mask:
        result.mask = segment(source.slide, device=device, progress=progress)
    return flagged(source.drawable(result, progress), model.gaussians, signature)


@despite_damage
def examine(
    model: Model,
    source: PatchSource,
    regions: Map | None,
    mask: Map | None,
    focus: Focus | None,
    device: str,
    progress: Progress,
    *,
    quick: bool = False,
) -> tuple[Result, Signature]:
    """Return a slide's answer, and the signature that shows whether the model can be trusted with it."""
    tools = Tools(replace(model.settings, device=device), model.backbone(), model.segmenter)
    progress.start("Finding tissue", 0)
    surveyed = survey(source, regions, mask, tools.settings, tools.segmenter, progress)
    surveyed = tools.ignoring(surveyed, progress).cleared()
    members = [member for member in model.members if member.view in surveyed.views]
    if not members:
        raise SlideError(f"{source.path}: it has none of the tissue that this model scores.")
    notes = [*surveyed.notes, *_differences(model, surveyed)]
    trained_on = source.look_up(model.training) is not None
    if trained_on:
        notes.append("The model was trained on this slide, so its score says nothing about new patients.")
    blank = source.blank(
        model=model.fingerprint,
        mask=surveyed.mask,
        ignored=surveyed.ignored_map,
        notes=notes,
        trained_on=trained_on,
        held_out=model.held_out,
        draft=model.settings.draft,
        regions=regions_key(regions),
    )
    scoring = Scoring(members, surveyed, tools, len(model.task.outputs))
    has_features = is_imported(tools.settings.encoder) or tools.settings.ignore
    if quick and not has_features:
        outputs = score_quickly(scoring, progress)
    else:
        first = _flagged_before_encoding(blank, model, surveyed)
        outputs = score_all(scoring, first, model.task, surveyed.scored, focus, progress)
    if any(each.encoded for each in outputs.values()):
        blank = replace(blank, quick=True, notes=[*blank.notes, quick_note(outputs)])
    result = answer(blank, model.task, model.members, outputs)
    return result, _signature(surveyed, result, tools, progress.quiet())


def _flagged_before_encoding(blank: Result, model: Model, surveyed: Survey) -> Result:
    """Flag what is unfamiliar before any patch is encoded: the stain, and the amount of tissue."""
    gaussians = {name: each for name, each in model.gaussians.items() if name in ("stain", "amount")}
    return flagged(blank, gaussians, signature_of(np.empty(0), surveyed.moments, surveyed.area))


def _signature(surveyed: Survey, result: Result, tools: Tools, progress: Progress) -> Signature:
    typical = sampled_features([signature_sample(surveyed)], tools.encoder, progress)[0]
    signature = signature_of(typical, surveyed.moments, surveyed.area)
    if len(rows := surveyed.attended(result.attention[min(result.attention)])):
        signature["attended"] = sampled_features([(surveyed.overview, rows)], tools.encoder, progress)[0]
    return signature


def _differences(model: Model, surveyed: Survey) -> list[str]:
    usual = {name: max(counts, key=counts.__getitem__) for name, counts in model.treatment.items()}
    return [
        f"This slide was scored on {surveyed.treatment[name]}, but the model was trained on {kind}."
        for name, kind in usual.items()
        if surveyed.treatment[name] != kind
    ]
