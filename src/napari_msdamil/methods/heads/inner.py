"""`InnerFolds`: a fold's training slides, in the parts that heads are tuned and calibrated on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_msdamil.cohort.sites import deal_groups
from napari_msdamil.core.keys import digest
from napari_msdamil.methods.calibration import patient_weights
from napari_msdamil.methods.learning import Learning
from napari_msdamil.methods.training.bags import Bag

PARTS = 4
FEWEST_SITES = 3
"""With one left out, the adversary still needs two to tell apart."""
MARGIN = 2.0


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """Each part is scored by a fit to the others. `name` is the fold's, and seeds what is fitted."""

    name: str
    bags: Sequence[Bag]
    learning: Learning
    seed: int

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([bag.example.target for bag in self.bags])

    @cached_property
    def patients(self) -> np.ndarray:
        """Each bag's patient, as an index in an order that only the seed decides."""
        names = [digest(self.seed, bag.example.patient or bag.example.domain) for bag in self.bags]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def weights(self) -> np.ndarray:
        """Each bag's weight in choosing and calibrating. They sum to the number of patients."""
        return self.evened(np.ones(len(self.bags), bool), [bag.example.site for bag in self.bags])

    @cached_property
    def parts(self) -> np.ndarray:
        """Each bag's part, from 0. Sites stay whole if the others can then be learnt from."""
        sites = [bag.example.site for bag in self.bags]
        if (count := len(set(sites))) >= FEWEST_SITES:
            strata = self.learning.strata(self.targets)
            parts = deal_groups(
                sites, strata, self.weights_of(np.ones(len(sites), bool)), min(count, PARTS), self.seed
            )
            if all(self.learning.can_learn(self.targets[parts != part]) for part in set(parts)):
                return parts
        first = np.unique(self.patients, return_index=True)[1]
        order = np.lexsort(self.learning.codes(self.targets)[first].T)
        return (np.argsort(order) % PARTS)[self.patients]

    @cached_property
    def training(self) -> list[np.ndarray]:
        """For each part, the bags that its fit learns from. If the others lack a class, that is all bags."""
        others = [self.parts != part for part in range(self.parts.max() + 1)]
        return [rows | (not self.learning.can_learn(self.targets[rows])) for rows in others]

    def best(self, losses: Sequence[np.ndarray], margin: float = MARGIN) -> int:
        """Return which choice to take, given each one's weighted loss of each bag. The first is the default.

        It gives way only to one whose log-likelihood is higher by the `margin` and, where there are sites,
        by two standard errors over them more. Without that, the choice would overfit a few hospitals.
        """
        sites = np.unique([bag.example.site for bag in self.bags], return_inverse=True)[1]
        gains = np.array([np.bincount(sites, losses[0] - each) for each in losses])
        leads = gains.sum(axis=1) - 2 * np.sqrt(gains.shape[1]) * gains.std(axis=1) - margin
        leads[0] = 0
        return int(leads.argmax())

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return patient_weights(self.learning, self.targets[rows], self.patients[rows])

    def evened(self, rows: np.ndarray, groups: Sequence[str]) -> np.ndarray:
        """Return `weights_of` some bags, such that in each stratum a group counts by the root of its size.

        Otherwise the largest hospital or two would decide.
        """
        weights = self.weights_of(rows)
        strata = self.learning.strata(self.targets[rows])
        names = [f"{stratum} {group}" for stratum, group in zip(strata, groups, strict=True)]
        group = np.unique(names, return_inverse=True)[1]
        evened = weights / np.sqrt(np.bincount(group, weights)[group])
        return evened * np.bincount(strata, weights)[strata] / np.bincount(strata, evened)[strata]
