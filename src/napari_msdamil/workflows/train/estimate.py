"""How long training will take and how much disk it needs, from a few of the slides and one timed batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.progress import Progress, duration
from napari_msdamil.encoding.features import merged, missing
from napari_msdamil.encoding.trial import trial
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.sources.base import Survey
from napari_msdamil.workflows.sources.samples import training_parts
from napari_msdamil.workflows.survey import survey_case
from napari_msdamil.workflows.tools import Tools

SAMPLE = 6
DRAFT_LEAD = 4
"""A draft comes first if the full model still needs this many times the draft's patches encoded."""


@dataclass(frozen=True)
class Estimate:
    """`draft_seconds` is the time until a draft, if one is worth making first."""

    seconds: float
    bytes: float
    draft_seconds: float | None = None

    def __str__(self) -> str:
        disk = f"{self.bytes / 1e9:.1f} GB" if self.bytes >= 1e9 else f"{max(self.bytes / 1e6, 1):.0f} MB"
        text = f"Training takes about {duration(self.seconds)} and {disk} of disk."
        if self.draft_seconds is None:
            return text
        return f"{text} A draft is ready after about {duration(self.draft_seconds)}."


def estimate(cohort: Sequence[Case], settings: Settings, progress: Progress | None = None) -> Estimate:
    """Features that are already in the cache cost nothing. No slide is segmented for this."""
    progress = progress or Progress()
    tools = Tools.load(with_imported(settings, cohort, progress.stages_only()), progress, cohort)
    return estimate_with(tools, cohort, progress)


def estimate_with(tools: Tools, cohort: Sequence[Case], progress: Progress) -> Estimate:
    settings = tools.settings
    surveys = some_surveys(cohort, settings, progress)
    uncached = _uncached(surveys, tools)
    patch = np.zeros(2)
    if uncached or protocol_for(settings).slow:
        features, seconds = trial(tools.encoder, settings.patch_size)
        patch = np.array([seconds, 2 * features[0].size])

    def cost(own: Resolved, patches: float) -> list[float]:
        sizes = np.minimum([len(each.overview) for each in surveys], own.regions)
        fold = protocol_for(own).cost(sizes, len(cohort), tools.backbone, patch[0])
        view = len(cohort) * patches * patch + own.folds * fold
        return (len(own.recipe.views) * view).tolist()

    full = Estimate(*cost(settings, uncached))
    if settings.draft or protocol_for(settings).slow:
        return full
    draft = replace(settings, draft=True).resolved()
    if uncached < DRAFT_LEAD * np.mean([sum(map(len, _parts(each, draft))) for each in surveys]):
        return full
    return replace(full, draft_seconds=cost(draft, _uncached(surveys, replace(tools, settings=draft)))[0])


def some_surveys(cohort: Sequence[Case], settings: Resolved, progress: Progress) -> list[Survey]:
    """Return the tissue of a few slides, drawn at random since every n-th row may be of one class."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(cohort))[:SAMPLE])
    look = partial(survey_case, settings)
    outcomes = each_slide("Estimating", [cohort[at] for at in chosen], look, progress)
    if not (surveys := [each for each in outcomes if isinstance(each, Survey)]):
        raise InputError(next(each.reason for each in outcomes if isinstance(each, Failure)))
    return surveys


def _uncached(surveys: list[Survey], tools: Tools) -> float:
    """Return the mean number of a slide's patches that are still to be encoded."""
    parts = [part for each in surveys for part in _parts(each, tools.settings)]
    return sum(missing(part, tools.encoder) for part in parts) / len(surveys)


def _parts(surveyed: Survey, settings: Resolved) -> list[Patches]:
    return [patches.take(rows) for patches, rows in merged(training_parts(surveyed, settings)).values()]
