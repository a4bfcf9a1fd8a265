"""`NetworkHead`: learnt attention, and an adversary whose gradient is reversed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import torch
from torch import Tensor, nn

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.calibration import Fitted, fit_standardised
from napari_msdamil.methods.heads.base import Head
from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.heads.network.descent import OnFeatures
from napari_msdamil.methods.heads.ridge.layers import finite
from napari_msdamil.methods.networks.attention import Predictor
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.pooling import pooling_named
from napari_msdamil.methods.pooling.readout import Readout
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.training.bags import Bag, spread_bag
from napari_msdamil.methods.training.loop import Training
from napari_msdamil.methods.training.stages import both_stages

WIDTH = 128
SITE_ALPHAS = (1.0, 0.0)
"""The first is the default."""
PATIENT_ALPHAS = (0.1,)
STANDARDISING_PATCHES = 16


class Extractor(nn.Module):
    """G_f: frozen features, (n, D) -> h, (n, 128), through one layer on their standardised values."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.clone())
        self.register_buffer("deviation", deviation.clone())
        self.layer = nn.Linear(len(mean), WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        return self.layer((features.float() - self.mean) / self.deviation).relu()


class NetworkHead(Head):
    """MS-DA-MIL (Hashimoto et al., CVPR 2020) with one layer as G_f. At one scale and α = 0 it is ABMIL.

    Stage 1 trains G_f, G_y and the adversary G_d at each scale by equation 1. Stage 2 trains a new G_y on all
    scales by equation 2. One network leaves out each inner part, which chooses α and calibrates. The head
    has the mean of their weights.
    """

    name = "network"
    limit: Tensor

    def __init__(self, width: int, scales: int, outputs: int) -> None:
        with seeded():
            extractors = [Extractor(torch.zeros(width), torch.ones(width)) for _ in range(scales)]
            Network.__init__(self, extractors, Predictor(WIDTH, None, outputs))
        self.register_buffer("limit", torch.tensor(np.inf))

    @property
    def readout(self) -> Readout:
        """Attention alone."""
        mix = [0.0] * len(self.extractors) + [1.0]
        return Readout(mix, mix, [0.0] * self.predictor.classify.out_features, finite(self.limit))

    def outputs(self, scale: int, inputs: np.ndarray) -> Tensor:
        """No patch has an outlier penalty."""
        return nn.functional.pad(super().outputs(scale, inputs), (0, 1))

    def fit(self, inner: InnerFolds, settings: Resolved, progress: Progress) -> np.ndarray:
        alphas = settings.alpha or (SITE_ALPHAS if settings.domain == "site" else PATIENT_ALPHAS)
        blank = partial(_blank, *_standardisation(inner.bags), inner.learning.outputs)
        trials: list[tuple[float, list[Network], Fitted, np.ndarray]] = []
        for alpha, share in progress.parts(inner.name, alphas):
            networks = []
            logits = np.zeros((len(inner.bags), inner.learning.outputs))
            for (part, rows), own in share.parts(inner.name, [*enumerate(inner.training)]):
                reported = own.quiet() if part or trials else own  # one run's learning curves stand for all
                networks.append(both_stages(_training(inner, rows, settings, alpha), blank, reported))
                self._take(networks[-1:])
                for at in np.flatnonzero(inner.parts == part).tolist():
                    logits[at] = self.score(inner.bags[at], settings.recipe.pooling).logits()[0]
            logits -= logits.mean(axis=1, keepdims=True)
            fitted = fit_standardised(inner.learning, logits[:, None], inner.targets, inner.weights)
            trials.append((alpha, networks, fitted, logits))
        self.alpha, networks, fitted, logits = trials[inner.best([trial[2].losses for trial in trials])]
        self._take(networks)
        self.recalibrate(fitted.gains[0], fitted.bias)
        self.limit.fill_(inner.learning.most_logit(round(inner.weights.sum())))
        return fitted.gains[0] * logits + fitted.bias

    def _take(self, networks: Sequence[Network]) -> None:
        """Take the mean of their weights. That works since all began alike, and have moved little."""
        states = [each.state_dict() for each in networks]
        mean = {name: torch.stack([each[name] for each in states]).mean(dim=0) for name in states[0]}
        self.load_state_dict(self.state_dict() | mean)


def _blank(mean: Tensor, deviation: Tensor, outputs: int) -> Network:
    return Network([Extractor(mean, deviation)], Predictor(WIDTH, None, outputs))


def _standardisation(bags: Sequence[Bag]) -> tuple[Tensor, Tensor]:
    """Return the features' means and deviations. One that hardly varies is not blown up."""
    samples = [spread_bag(bag.example, bag.variant, STANDARDISING_PATCHES) for bag in bags]
    features = np.concatenate(
        [bag.read(k) for bag in samples for k in range(len(bag.rows))], dtype=np.float32
    )
    deviation = features.std(axis=0)
    return torch.from_numpy(features.mean(axis=0)), torch.from_numpy(
        (deviation + deviation.mean()) / 2 + 1e-6
    )


def _training(inner: InnerFolds, rows: np.ndarray, settings: Resolved, alpha: float) -> Training:
    """Return the training on these bags' slides. Its name, and so its first weights, are the same for all."""
    slides = rows & [not bag.variant for bag in inner.bags]
    pairs = zip(
        compress(inner.bags, slides), inner.learning.strata(inner.targets[slides]).tolist(), strict=True
    )
    examples = [replace(bag.example, stratum=stratum) for bag, stratum in pairs]
    weights = inner.evened(slides, [each.domain * (alpha > 0) for each in examples])
    descent = OnFeatures(
        replace(settings, device="cpu"), pooling_named(settings.recipe.pooling), weights / weights.sum()
    )
    return Training(f"{inner.name}, network", descent, inner.learning, examples, [], alpha)
