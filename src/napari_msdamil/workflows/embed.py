"""Filling the feature cache."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_msdamil.cache.eviction import in_use, is_over_limit
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.features import sampled_features, stream_features
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Settings
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.sources.samples import training_parts
from napari_msdamil.workflows.tools import Tools

OVER_LIMIT = (
    "The cache is over its size limit, so the slides that were encoded first will leave it when this ends. "
    "To keep them all, raise the limit now: msdamil cache --limit SIZE"
)


@in_use()
def embed(
    inputs: Sequence[Case | PathLike] | PathLike,
    settings: Settings | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> list[int | Failure]:
    """Encode all tissue of each slide into the cache, and for a labelled slide also what training adds.

    Args:
        inputs: Cases, or the paths of slides, folders and cohort tables.
        settings: The settings that will be trained with. `options` are further fields of it.
        progress: Is told how far the work is, and can cancel it.

    Returns each slide's number of patches, or why it failed.
    """
    progress = progress or Progress()
    cases = as_cases(inputs)
    settings = with_imported(replace(settings or Settings(), **options), cases, progress)
    tools = Tools.load(settings, progress, cases)

    @despite_damage
    def job(case: Case, share: Progress) -> int:
        surveyed = tools.survey(case, share)
        parts = [each for view in surveyed.views.values() for each in view]
        parts = parts if protocol_for(tools.settings).encoded_variants() else []
        deque(stream_features(parts, tools.encoder, share), maxlen=0)
        if case.label is not None:
            sampled_features(training_parts(surveyed, tools.settings), tools.encoder, share)
        return sum(map(len, parts))

    def finished(case: Case, outcome: int | Failure) -> None:
        if unsaid and is_over_limit():
            progress.emit(unsaid.pop())

    unsaid = [Note(OVER_LIMIT)]
    with scheduled(tools.settings.scheduler, tools.settings.device, len(cases), progress) as scheduler:
        return each_slide("Encoding", cases, job, progress, scheduler, finished=finished)
