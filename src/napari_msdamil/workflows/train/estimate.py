"""How long training will take and how much disk it needs, from a few of the slides and one timed batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.progress import Progress, duration
from napari_msdamil.encoding.features import missing
from napari_msdamil.encoding.trial import trial
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.embed import Tools, training_parts
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.survey import Survey, open_case, survey_tissue

SAMPLE = 6


@dataclass(frozen=True)
class Estimate:
    seconds: float
    bytes: float

    def __str__(self) -> str:
        disk = f"{self.bytes / 1e9:.1f} GB" if self.bytes >= 1e9 else f"{max(self.bytes / 1e6, 1):.0f} MB"
        return f"Training takes about {duration(self.seconds)} and {disk} of disk."


def estimate(cohort: Sequence[Case], settings: Settings, progress: Progress | None = None) -> Estimate:
    """Features that are already in the cache cost nothing. No slide is segmented for this."""
    progress = progress or Progress()
    tools = Tools.load(with_imported(settings, cohort, progress.stages_only()), progress)
    settings = tools.settings
    surveys = some_surveys(cohort, settings, progress)
    features, patch_seconds = trial(tools.encoder, settings.patch_size)
    encoded = len(cohort) * np.mean([_uncached(each, tools) for each in surveys])
    sizes = np.minimum([len(each.overview) for each in surveys], settings.regions)
    fold = protocol_for(settings).cost(sizes, len(cohort), tools.backbone, patch_seconds)
    view = (
        encoded * np.array([patch_seconds, 2 * features[0].size])
        + settings.folds * len(settings.alpha) * fold
    )
    return Estimate(*(len(settings.recipe.views) * view).tolist())


def some_surveys(cohort: Sequence[Case], settings: Resolved, progress: Progress) -> list[Survey]:
    """Return the tissue of a few slides that are spread over the cohort."""

    def look(case: Case, share: Progress) -> Survey:
        slide, regions, _ = open_case(replace(case, mask=None), settings)
        return survey_tissue(slide, regions, settings, share)

    outcomes = each_slide("Estimating", cohort[:: -(-len(cohort) // SAMPLE)], look, progress)
    if not (surveys := [each for each in outcomes if isinstance(each, Survey)]):
        raise InputError(next(each.reason for each in outcomes if isinstance(each, Failure)))
    return surveys


def _uncached(surveyed: Survey, tools: Tools) -> int:
    parts = {(part := whole.take(rows)).key: part for whole, rows in training_parts(surveyed, tools.settings)}
    return sum(missing(part, tools.encoder) for part in parts.values())
