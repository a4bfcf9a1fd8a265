"""`Endpoint`: how a model's answers are held against what is known of the patients.

A slide's answer is a row of the probabilities of the model's outputs. It may end with one more number, the
cut-off of the fold that gave it. A slide without an answer has a row of NaN.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.sites import site_groups
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.evaluation.metrics.patients import Patients, known_mean, scored, with_repeats
from napari_msdamil.evaluation.metrics.table import Key
from napari_msdamil.evaluation.regressions.outcomes import Outcome


@dataclass(frozen=True, eq=False)
class Question:
    """What a regression can ask of a model: how an `outcome` follows its `score`, one for each patient.

    The score is the log-odds of a class, the number or the risk. `metric` says how well it sorts the
    patients, and `predicted` has the probability or the number.
    """

    name: str
    outcome: Outcome
    score: np.ndarray
    metric: Key
    predicted: np.ndarray | None = None


@dataclass(frozen=True)
class Endpoint(ABC):
    """`outputs` names what a model gives probabilities to. The `cutoff` parts low scores from high ones."""

    name: ClassVar[str]
    outputs: list[str]
    cutoff: float | None = None

    @property
    @abstractmethod
    def title(self) -> str:
        """What is predicted, in a few words."""

    @abstractmethod
    def target(self, case: Case) -> Any:
        """Return the case's label as the loss and the metrics take it, or None if it has none that fits."""

    @abstractmethod
    def metrics(
        self, truth: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray
    ) -> dict[Key, np.ndarray]:
        """Return each metric of one repeat's patients, for each row of `weights`."""

    @abstractmethod
    def charts(self, patients: Patients) -> list[Chart]:
        """Return the plots that show how a model did."""

    def curves(self, patients: Patients) -> list[Chart]:
        """Return the plots in which several models can be drawn together, if the task has any."""
        return []

    @abstractmethod
    def questions(self, patients: Patients) -> list[Question]:
        """With repeats, the scores are those of the first."""

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the numbers that users read, along the last axis."""
        return probabilities

    @abstractmethod
    def prediction(self, scores: np.ndarray) -> str | float: ...

    def confidence(self, scores: np.ndarray) -> float | None:
        """Return the probability of the prediction, if it has one."""
        return None

    @abstractmethod
    def error(self, scores: np.ndarray, case: Case) -> float | None:
        """Return how far the answer is from the case's label, for sorting; None if that cannot be told."""

    @abstractmethod
    def is_wrong(self, scores: np.ndarray, case: Case) -> bool: ...

    def disagrees(self, scores: np.ndarray, other: "Endpoint", theirs: np.ndarray) -> bool:
        """Whether another model, of the endpoint `other`, says something else."""
        return self.prediction(scores) != other.prediction(theirs)

    def patient_targets(self, cases: Sequence[Case]) -> list[Any]:
        """Return the target under which each slide counts for its patient."""
        return [self.target(case) for case in cases]

    def pooled(self, scores: np.ndarray, cutoff: float | None) -> np.ndarray:
        """Return a patient's scores from those of their slides, (slides, n)."""
        return scores.mean(axis=0)

    def groups(self, truth: np.ndarray) -> np.ndarray:
        """Return the group within which the bootstrap redraws each patient."""
        return np.zeros(len(truth), int)

    def support(self, patients: Patients, key: Key) -> float:
        """Return the number of patients that a metric rests on."""
        return patients.count

    def arranged(self, values: Mapping[Key, Any]) -> dict[str, Any]:
        """Return the metrics as metrics.json has them."""
        return {name: value for (name, _), value in values.items()}

    def details(self, patients: Patients, unscored: Sequence[Case]) -> dict[str, Any]:
        """Return what stands beside the metrics."""
        return {"unscored": {"all": len(unscored)}}

    def tests(self, patients: Patients, *, crossed: bool) -> dict[str, Any]:
        """Return p-values and their effects. `crossed` answers come from a cross-validation."""
        return {}

    def patients(self, cases: Sequence[Case], answers: np.ndarray) -> Patients:
        """Pool the slides that have an answer and a target. `answers` may have repeats as a first axis."""
        answers = with_repeats(answers)
        kept = [at for at in np.flatnonzero(scored(answers)).tolist() if self.target(cases[at]) is not None]
        slides = defaultdict(list)
        for at, target in zip(kept, self.patient_targets([cases[at] for at in kept]), strict=True):
            slides[patient_key(cases[at]), target].append(at)
        entries = sorted(slides)
        scores = self.scores(answers[..., : len(self.outputs)])
        cutoffs = self._cutoffs(answers)[:, [slides[entry][0] for entry in entries]]
        pooled = np.zeros((len(answers), len(entries), scores.shape[-1]))
        for repeat, index in np.ndindex(cutoffs.shape):
            pooled[repeat, index] = self.pooled(
                scores[repeat, slides[entries[index]]], cutoffs.item(repeat, index)
            )
        truth = np.array([target for _, target in entries])
        keys = [key for key, _ in entries]
        patient = np.unique(keys, return_inverse=True)[1]
        sites = site_groups([cases[slides[entry][0]] for entry in entries])
        site = np.unique(sites, return_inverse=True)[1]
        return Patients(patient, truth, self.groups(truth), pooled, cutoffs, site, keys)

    def measure(self, patients: Patients, weights: np.ndarray | None = None) -> dict[Key, np.ndarray]:
        """Return each metric's mean over the repeats, for each row of `weights`: by default one of ones."""
        if not len(patients.truth):
            return {}
        weights = np.ones((1, len(patients.truth))) if weights is None else weights
        pairs = zip(patients.scores, patients.cutoffs, strict=True)
        repeats = [self.metrics(patients.truth, scores, cutoffs, weights) for scores, cutoffs in pairs]
        return {key: known_mean([each[key] for each in repeats]) for key in repeats[0]}

    def _cutoffs(self, answers: np.ndarray) -> np.ndarray:
        if answers.shape[-1] > len(self.outputs):
            return answers[..., -1]
        return np.full(answers.shape[:-1], self.cutoff, float)
