"""What an evaluation gave, slide by slide, before any metric is taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.splits import has_split
from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.evaluation.metrics.patients import scored
from napari_msdamil.slides.spots import magnification

INTERNAL, EXTERNAL = "internal", "external"
AREA = "Tissue area alone"


@dataclass(frozen=True)
class Mistake:
    """A slide that a model got wrong, both sides in words, and its most attended patches as (µm/px, JPEG)."""

    case: Case
    label: str
    answer: str
    patches: Sequence[tuple[float, bytes]]


@dataclass(frozen=True, eq=False)
class Sample:
    """The internal or the external cases, and their answers.

    `answers` has (repeats, slides, n), as an `Endpoint` takes it, under each run's name and under `AREA`.
    `folds` is (repeats, slides): the fold that tested each internal slide, from 1. `new_sites` says
    whether the models had not seen these sites. The answers `fitted_here` have folds of their own.
    """

    cases: Sequence[Case]
    answers: Mapping[str, np.ndarray]
    mistakes: Mapping[str, Sequence[Mistake]] = field(default_factory=dict)
    folds: np.ndarray | None = None
    new_sites: bool | None = None
    fitted_here: Sequence[str] = ()

    def crossed(self, name: str) -> bool:
        """Whether a run's answers come from a cross-validation, and not from one fixed split."""
        return name in self.fitted_here or (self.folds is not None and bool(self.folds.max() > 1))

    @cached_property
    def common(self) -> np.ndarray:
        """Which slides every run scored. Runs are compared on these alone."""
        return np.all([scored(each) for each in self.answers.values()], axis=0)

    def compared(self, *names: str) -> np.ndarray:
        """Return the runs' answers on the common slides, one after another as repeats."""
        return np.where(self.common[:, None], np.concatenate([self.answers[name] for name in names]), np.nan)


@dataclass(frozen=True, eq=False)
class Experiment:
    """`runs` has the settings of each method at its scales and with its encoder, under a unique name.

    `heads` says, under the same names, which heads and adversary ran. A saved model has no internal sample.
    """

    endpoint: Endpoint
    seed: int
    by_site: bool
    runs: Mapping[str, Mapping[str, Any]]
    samples: Mapping[str, Sample]
    notes: Sequence[str] = ()
    heads: Mapping[str, str] = field(default_factory=dict)

    @property
    def split(self) -> str:
        """How the internal cases were split: by "site", by "patient", or as "given" in their table."""
        internal = self.samples[INTERNAL]
        return "given" if has_split(internal.cases) else "site" if internal.new_sites else "patient"


def magnifications(scales: Sequence[float]) -> str:
    """Return scales as the papers write them, where 10x is 1.0 µm/px."""
    return ", ".join(map(magnification, sorted(scales, reverse=True)))
