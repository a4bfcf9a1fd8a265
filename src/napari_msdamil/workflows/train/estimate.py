"""How long training will take and how much disk it needs, from a few of the slides and one timed batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.cache import arrays as cache
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.maps import TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.features import feature_key
from napari_msdamil.encoding.trial import trial
from napari_msdamil.methods.pooling.base import BAG
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.training.bags import (
    FAST_BAG,
    FAST_BAGS_A_STEP,
    FAST_LEAST_BAGS,
    MOST_BAGS,
    TURN_BELOW,
)
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.embed import Tools, training_parts
from napari_msdamil.workflows.survey import Survey, open_case, survey

SAMPLE = 6
STEP_SECONDS, INSTANCE_SECONDS = 4e-3, 1.5e-5
"""What a step on frozen features costs on a laptop, and each instance in it."""
STEP_IN_PASSES = 4.5
"""A training step on pixels costs about this many passes through the frozen encoder."""


@dataclass(frozen=True)
class Estimate:
    seconds: float
    bytes: float

    def __str__(self) -> str:
        units = (
            (2 * 86400, 86400, "days"),
            (2 * 3600, 3600, "hours"),
            (120, 60, "minutes"),
            (0, 1, "seconds"),
        )
        time = next(
            f"{max(self.seconds / size, 2):.0f} {unit}"
            for least, size, unit in units
            if self.seconds >= least
        )
        disk = f"{self.bytes / 1e9:.1f} GB" if self.bytes >= 1e9 else f"{max(self.bytes / 1e6, 1):.0f} MB"
        return f"Training takes about {time} and {disk} of disk."


def estimate(cohort: Sequence[Case], settings: Settings, progress: Progress | None = None) -> Estimate:
    """Features that are already in the cache cost nothing. No slide is segmented for this."""
    progress = progress or Progress()
    tools = Tools.load(settings, progress)
    settings, recipe = tools.settings, tools.settings.recipe
    plain = (
        replace(settings, method="direct" if recipe.pooling == "mean" else "ms-da-mil")
        if recipe.near_tumor
        else settings
    )

    def look(case: Case, share: Progress) -> Survey:
        slide, regions, _ = open_case(case, plain)
        everywhere = (
            Map(np.full((1, 1), TUMOR, np.uint8), max(slide.extent)) if plain.recipe.near_tumor else None
        )
        return survey(slide, regions, everywhere, plain, None, share)

    outcomes = each_slide("Estimating", cohort[:: -(-len(cohort) // SAMPLE)], look, progress)
    if not (found := [each for each in outcomes if isinstance(each, Survey)]):
        raise InputError(next(each.reason for each in outcomes if isinstance(each, Failure)))
    features, patch_seconds = trial(tools.encoder, settings.patch_size)
    slides = len(cohort) * len(recipe.views)
    encoded = slides * np.mean([_uncached(each, tools) for each in found])
    sizes = np.minimum([len(each.overview) for each in found], settings.regions)
    seconds, disk = _training(sizes, len(cohort), tools, patch_seconds)
    return Estimate(float(encoded * patch_seconds + seconds), float(encoded * features[0].size * 2 + disk))


def _uncached(found: Survey, tools: Tools) -> int:
    def stored(patches: Patches) -> bool:
        return cache.entry(feature_key(patches, tools.encoder)).exists()

    parts = {
        (part := whole.take(rows)).key: (whole, part) for whole, rows in training_parts(found, tools.settings)
    }
    return sum(len(part) for whole, part in parts.values() if not stored(whole) and not stored(part))


def _training(sizes: np.ndarray, slides: int, tools: Tools, patch_seconds: float) -> tuple[float, float]:
    """Return the seconds and the bytes of checkpoints, given some slides' numbers of regions."""
    settings = tools.settings
    scales, epochs = len(settings.scales or ()), settings.epochs or 0
    runs = settings.folds * len(settings.alpha or ()) * len(settings.recipe.views)
    trained_on = slides * max(settings.folds - 2, 1) / settings.folds
    if not settings.reads_pixels:
        bag = STEP_SECONDS / FAST_BAGS_A_STEP + INSTANCE_SECONDS * np.minimum(sizes, FAST_BAG).mean()
        return runs * epochs * (scales + (scales > 1)) * max(trained_on, FAST_LEAST_BAGS) * bag, 0
    turned = sizes if settings.recipe.pooling == "mean" else np.where(sizes < TURN_BELOW, 4 * sizes, sizes)
    trained = trained_on * np.minimum(turned, MOST_BAGS * BAG).mean() * (epochs * STEP_IN_PASSES + 1)
    checked = (slides - trained_on) * (sizes.mean() + epochs * np.minimum(sizes, BAG).mean() / 2)
    weights = sum(each.numel() for each in tools.backbone.network.parameters())
    return runs * scales * (trained + checked) * patch_seconds, runs * scales * 8 * weights
