"""Filling the feature cache, and choosing the patches of a slide to train on."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_msdamil.cache.eviction import in_use, is_over_limit
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import with_choices
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.backbones import Backbone, load_backbone
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.features import Wanted, sampled_features, stream_features
from napari_msdamil.encoding.trial import frozen_encoder
from napari_msdamil.methods.patterns.space import matching
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.protocols.frozen import BAG
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.storage.cases.inputs import gather
from napari_msdamil.storage.masks import study_of, study_segmenter
from napari_msdamil.tissues.ignored import Ignored
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.sources.base import Survey
from napari_msdamil.workflows.survey import open_case, survey

OVER_LIMIT = (
    "The cache is over its size limit, so the slides that were encoded first will leave it when this ends. "
    "To keep them all, raise the limit now: msdamil cache --limit SIZE"
)


@dataclass(frozen=True, eq=False)
class Tools:
    """Resolved settings, with the backbone and segmenter that they name."""

    settings: Resolved
    backbone: Backbone
    segmenter: Segmenter | None

    @classmethod
    def load(cls, settings: Settings, progress: Progress, cases: Sequence[Case] = ()) -> "Tools":
        """Unless the settings name a segmenter, it is that of the study that the `cases` come from."""
        settings = settings.resolved()
        if not settings.scheduler:
            choose_device(settings.device)
        progress.start("Loading the encoder", 1)
        segmenter = None
        if settings.recipe.near_tumor:
            named = settings.segmenter
            segmenter = load_segmenter(named) if named else study_segmenter(study_of(cases))
        tools = cls(settings, load_backbone(settings.encoder, settings.patch_size), segmenter)
        tools.check_rules()
        progress.advance()
        return tools

    @property
    def encoder(self) -> Encoder:
        settings = self.settings
        device = choose_device(settings.device)
        return frozen_encoder(self.backbone, settings.patch_size, settings.stage, device, settings.precision)

    def survey(self, case: Case, progress: Progress) -> Survey:
        return survey(*open_case(case, self.settings, progress), self.settings, self.segmenter, progress)

    @property
    def features_key(self) -> str:
        """Changes with whatever makes the finest scale's features mean something else."""
        settings = self.settings
        finest = float(min(settings.scales))
        return digest(self.backbone.hash, settings.patch_size, settings.stage, settings.normalise, finest)

    def check_rules(self) -> None:
        if any(rule.features != self.features_key for rule in self.settings.ignore or ()):
            raise InputError(
                "The tissue to ignore was chosen with another encoder, finest scale or colour normalisation. "
                "Train with the earlier ones, or drop the rule and choose the tissue again."
            )

    def ignoring(self, surveyed: Survey, progress: Progress, most: int | None = None) -> Survey:
        """Apply the settings' rules, to all patches or to the sample of the `most` that training encodes."""
        if not (rules := self.settings.ignore):
            return surveyed
        finest = surveyed.finest
        rows = finest.sample(most or len(finest))
        (features,) = sampled_features([(finest, rows)], self.encoder, progress)
        if not (matches := np.any([matching(rule, features) for rule in rules], axis=0)).any():
            return surveyed
        sampled = {
            view: [rows for _, rows in _sample(scales, most)] for view, scales in surveyed.views.items()
        }
        return surveyed.ignoring(Ignored.from_sample(finest, rows, matches), sampled)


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
        progress: Hears of the work, and can cancel it.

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


def as_cases(
    inputs: Sequence[Case | PathLike] | PathLike,
    choices: Choices | None = None,
    progress: Progress | None = None,
    settings: Settings | None = None,
) -> list[Case]:
    """Accept cases, or paths of slides, folders, tables and studies. Slides with features may be absent."""
    given = inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    paths = [each for each in given if not isinstance(each, Case)]
    cases = [each for each in given if isinstance(each, Case)]
    if cases and choices and choices != Choices():
        cases = with_choices(cases, choices, progress or Progress(), ask=False)
    need_slides = not (settings and settings.features)
    return cases + (gather(paths, None, choices, progress, need_slides=need_slides) if paths else [])


def training_sample(surveyed: Survey, view: str, most: int | None, variant: int = 0) -> list[Wanted]:
    """Return each scale's patches, at `most` so many. An augmented variant needs only one bag's worth.

    Ignored tissue leaves the sample after it is drawn, so ignoring encodes nothing new. Where that empties a
    variant, the slide as it is stands in.
    """
    count = min(BAG, most or BAG) if variant else most
    varied = [replace(each, variant=variant) for each in surveyed.views[view]]
    sample = [(each, surveyed.clear(each, rows)) for each, rows in _sample(varied, count)]
    is_emptied = variant and not all(len(rows) for _, rows in sample)
    return training_sample(surveyed, view, most) if is_emptied else sample


def _sample(scales: Sequence[Patches], most: int | None) -> list[Wanted]:
    """Return the same share of each scale's patches."""
    share = most / max(map(len, scales)) if most else 1
    return [(each, each.sample(max(1, round(share * len(each))))) for each in scales]


def signature_sample(surveyed: Survey) -> Wanted:
    return surveyed.overview, surveyed.typical


def training_parts(surveyed: Survey, settings: Resolved) -> list[Wanted]:
    """Return all that training encodes of a slide: by view, variant and scale, and last its signature's."""
    variants = protocol_for(settings).encoded_variants()
    parts = [
        each
        for view in surveyed.views
        for v in variants
        for each in training_sample(surveyed, view, settings.regions, v)
    ]
    return [*parts, signature_sample(surveyed)]
