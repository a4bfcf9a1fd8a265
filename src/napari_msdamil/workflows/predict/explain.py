"""Fine maps, also for patches whose features came from the cache, which keeps none of their squares."""

from dataclasses import replace

import numpy as np

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.names import find_class
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Box, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.features import Batch, downwards
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.workflows.imported import Folders, with_features
from napari_msdamil.workflows.predict.slide import predict
from napari_msdamil.workflows.sources.base import PatchSource
from napari_msdamil.workflows.survey import as_source, survey
from napari_msdamil.workflows.tools import Tools


@in_use()
def explain(
    model: Model,
    slide: Slide | PathLike,
    name: str | None = None,
    *,
    regions: Map | None = None,
    mpp: float | None = None,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> dict[float, Map]:
    """Return, for each scale, the evidence for a class in squares of at most 32 px; NaN off the tissue.

    Args:
        model: What `train` or `load_model` returned.
        slide: An open slide, or its path, or that of its imported features.
        name: The class, by default the predicted one.
        regions: A boolean map. Only the tissue within it is explained.
        mpp: The µm/px, in place of what the file states.
        features: For a model of imported features, their folder, or one for each scale.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        progress: Is told how far the work is, and can cancel it.
    """
    name = name and find_class(name, model.task.outputs)
    model = with_features(model, features, patch_side)
    source = as_source(slide, mpp, model.settings)
    result = predict(model, source, regions=regions, device=device, progress=progress)
    return with_detail(model, source, result, device=device, progress=progress).fine_evidence(name)


@in_use()
def with_detail(
    model: Model,
    slide: Slide | PatchSource,
    result: Result,
    box: Box | None = None,
    *,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result:
    """Return the result with the same scores, and with the detail that it lacks of the patches in `box`."""
    if result.model != model.fingerprint:
        raise InputError(f"The result of {result.slide} was made by another model.")
    if not result.lacks_detail(box):
        return result
    progress = progress or Progress()
    tools = Tools(replace(model.settings, device=device), model.backbone(), model.segmenter)
    progress.start("Refining the maps", result.lacks_detail(box))
    source = as_source(slide, None, model.settings)
    members = dict(result.members)
    for view, score in result.members.items():
        if outputs := score.outputs:
            surveyed = survey(source, outputs.tissue, result.mask, tools.settings, None, progress.quiet())
            pairs = zip(surveyed.views[view], outputs.grids, strict=True)
            parts = [replace(each, grid=grid) for each, grid in pairs]
            member = _member_of(outputs, model, view)
            filled = _filled(outputs, member, parts, tools.encoder, box, progress)
            members[view] = replace(score, outputs=filled)
    return replace(result, members=members)


def _member_of(outputs: Outputs, model: Model, view: str) -> Member:
    """An out-of-fold result came from one fold's network, which its readout or temperature names."""
    for member in (member for each in (model, *model.fold_models) for member in each.members):
        own = member.placed([], [], [])
        if member.view == view and all(
            list(getattr(own, name)) == list(getattr(outputs, name)) for name in ("temperatures", "readouts")
        ):
            return member
    raise InputError("The result was made by networks that this model does not have.")


def _filled(
    outputs: Outputs,
    member: Member,
    parts: list[Patches],
    encoder: Encoder,
    box: Box | None,
    progress: Progress,
) -> Outputs:
    batches = downwards(parts, dict(enumerate(outputs.without_detail(box))), encoder.batch)
    detail = [each.copy() for each in outputs.detail]

    def refine(batch: Batch) -> np.ndarray:
        squares = encoder.with_squares(parts[batch.part][batch.rows])[:, 1:]
        return member.detail(batch.part, squares, detail[batch.part].shape[-1] - 1)

    for batch, values in in_threads(refine, batches):
        detail[batch.part][batch.rows] = values
        progress.advance(len(values))
    return replace(outputs, detail=detail)
