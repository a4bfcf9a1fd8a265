"""The bags and the optimiser with which Algorithm 1 runs on frozen features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from napari_msdamil.methods.pooling.attention import BAG
from napari_msdamil.methods.training.bags import Bag, Example
from napari_msdamil.methods.training.job import Descent

BAGS_A_STEP = 64
FEWEST_STEPS = 12
"""In an epoch. The slides of a small cohort give several bags each."""
RATE, DECAY = 1e-3, 0.05


@dataclass(frozen=True)
class OnFeatures(Descent):
    """`weights` has, for each training slide, its chance to give a bag."""

    weights: np.ndarray

    adversary_width = 128

    def bags(self, examples: Sequence[Example], random: np.random.Generator) -> tuple[list[Bag], int]:
        """A bag has half as many patches as its slide, up to 100, drawn by their shares of tissue."""
        count = BAGS_A_STEP * max(FEWEST_STEPS, len(examples) // BAGS_A_STEP)
        bags = []
        for example, drawn in zip(examples, random.multinomial(count, self.weights).tolist(), strict=True):
            for variant in random.integers(len(example.variants), size=drawn).tolist():
                rows = []
                for scale in range(len(example.variants[variant])):
                    tissue = example.shares_of(variant, scale).cumsum(dtype=float)
                    rows.append(
                        tissue.searchsorted(tissue[-1] * random.random(min(len(tissue) // 2 + 1, BAG)))
                    )
                bags.append(Bag(example, variant, rows))
        return bags, BAGS_A_STEP

    def domain_priors(self, examples: Sequence[Example], domains: Mapping[str, int]) -> np.ndarray:
        priors = np.zeros((max(each.stratum for each in examples) + 1, len(domains)), np.float32)
        for each, weight in zip(examples, self.weights, strict=True):
            priors[each.stratum, domains[each.domain]] += weight
        return priors

    def new_optimiser(self, parameters: dict[str, nn.Parameter]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters.values(), RATE, weight_decay=DECAY, fused=True)
