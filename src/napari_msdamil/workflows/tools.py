"""`Tools`: the encoder, segmenter and rules that a run's settings name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.backbones import Backbone, load_backbone
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.features import sampled_features
from napari_msdamil.encoding.trial import frozen_encoder
from napari_msdamil.methods.patterns.space import matching
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.storage.masks import study_of, study_segmenter
from napari_msdamil.tissues.ignored import Ignored
from napari_msdamil.workflows.sources.base import Survey
from napari_msdamil.workflows.sources.samples import same_share
from napari_msdamil.workflows.survey import open_case, survey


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
            view: [rows for _, rows in same_share(scales, most)] for view, scales in surveyed.views.items()
        }
        return surveyed.ignoring(Ignored.from_sample(finest, rows, matches), sampled)
