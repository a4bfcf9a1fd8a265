"""How long each known encoder would take over a cohort on this machine. No weights are needed for that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from timm.models import VisionTransformer

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.table import HALVES, ROWS
from napari_msdamil.encoding.trial import frozen_encoder, trial
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.settings import Settings
from napari_msdamil.workflows.sources.samples import training_parts
from napari_msdamil.workflows.train.estimate import some_surveys

EMBEDDING_WORK, BLOCK_WORK = 0.116, 1.454
"""The billions of multiplications in a ViT-B/16."""


def encoding_seconds(cohort: Sequence[Case], settings: Settings, progress: Progress) -> dict[str, float]:
    """Return, by name, the seconds to encode what training needs of the cohort, with an empty cache."""
    plain = replace(settings, encoder=None, features=None, preset="fast", finetune=None).resolved()
    surveys = some_surveys(cohort, plain, progress)
    progress.start("Timing this machine", 1)
    pace = _seconds_for_a_billion(choose_device(settings.device), settings.precision)
    seconds = {}
    for row in ROWS:
        own = replace(plain, augment=replace(settings, encoder=row.name).resolved().augment)
        counts = [sum(len(rows) for _, rows in training_parts(each, own)[:-1]) for each in surveys]
        seconds[row.name] = len(cohort) * len(own.recipe.views) * float(np.mean(counts)) * row.work * pace
    progress.advance()
    return seconds


@cache
def _seconds_for_a_billion(device: torch.device, precision: str) -> float:
    """Time a ViT-B with random weights. On the CPU one of its blocks is enough."""
    depth = 1 if device.type == "cpu" else 12
    with seeded():
        network = VisionTransformer(depth=depth, num_classes=0).eval().requires_grad_(False)
    encoder = frozen_encoder(
        Backbone("ViT-B", f"ViT-B {depth}", network, *HALVES), 224, None, device, precision
    )
    return trial(encoder, 224)[1] / (EMBEDDING_WORK + depth * BLOCK_WORK)
