"""Predicting who will have an event sooner, from times of which some ended without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.leaks import refuse_two_sides
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.survival import refuse_informative_gaps
from napari_msdamil.cohort.values import number
from napari_msdamil.core.errors import InputError, listed
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.evaluation.metrics.patients import Patients
from napari_msdamil.evaluation.metrics.survival import (
    concordance,
    kaplan_meier,
    log_rank,
)
from napari_msdamil.evaluation.metrics.table import Key
from napari_msdamil.methods.learning import SurvivalLearning
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import header_of
from napari_msdamil.methods.tasks.numeric import Numeric, log_odds

FEWEST_EVENTS = 3


@dataclass(frozen=True, kw_only=True)
class Survival(Numeric):
    """A target is (time, event), and the score is the risk: the log of Cox's hazard ratio.

    The cut-off, between low and high risk, is the training patients' median. Half of their events came by the
    `typical_time`.
    """

    name = "survival"
    metric_names = ("c_index",)
    typical_time: float

    @classmethod
    def complete(cls, cases: Sequence[Case]) -> list[Case]:
        if any(case.label for case in cases) and all(case.event is None for case in cases):
            raise InputError(
                "Survival needs a column that says whether each time ended in the event (--event)."
            )
        refuse_informative_gaps(cases)
        return [replace(case, label=None) if case.event is None else case for case in cases]

    @classmethod
    def of(cls, cases: Sequence[Case], settings: Settings) -> Self:
        times = cls.numbers(cases)
        cls.check(cases, settings)
        if negative := [f"{cases[at].name}: {cases[at].label}" for at in np.flatnonzero(times < 0).tolist()]:
            raise InputError(listed("A time cannot be negative:", negative))
        refuse_two_sides(cases, _outcome, "A patient has one time and one event, but these have two:")
        events = {patient_key(case): time for case, time in zip(cases, times, strict=True) if case.event}
        if len(events) < FEWEST_EVENTS:
            raise InputError(
                f"Too few patients: survival needs {FEWEST_EVENTS} with the event, not {len(events)}."
            )
        return cls(
            outputs=["low risk", "high risk"],
            column=header_of(cases, "label"),
            event_column=header_of(cases, "event"),
            typical_time=float(np.median(list(events.values()))),
        )

    @property
    def title(self) -> str:
        return f"survival ({self.column})" if self.column else "survival"

    def target(self, case: Case) -> tuple[float, float] | None:
        time = number(case.label or "")
        return None if time is None or case.event is None else (time, float(case.event))

    def label_cells(self, case: Case) -> dict[str, Any]:
        return super().label_cells(case) | {"event": case.event}

    def label_text(self, case: Case) -> str:
        return f"{case.label} ({'event' if case.event else 'censored'})" if self.target(case) else ""

    # Training

    @property
    def learning(self) -> SurvivalLearning:
        return SurvivalLearning(len(self.outputs))

    @property
    def has_cutoff(self) -> bool:
        return True

    def tuned(self, cases: Sequence[Case], probabilities: np.ndarray) -> Self:
        return replace(self, cutoff=float(np.median(self.patients(cases, probabilities).scores)))

    # Patients

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return log_odds(probabilities)

    def groups(self, truth: np.ndarray) -> np.ndarray:
        return truth.reshape(-1, 2)[:, 1].astype(int)

    def metrics(
        self, truth: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray
    ) -> dict[Key, np.ndarray]:
        return {("c_index", None): concordance(truth[:, 0], truth[:, 1], scores[:, 0], weights)}

    def support(self, patients: Patients, key: Key) -> float:
        return max(1, patients.groups.sum())

    def details(self, patients: Patients, unscored: Sequence[Case]) -> dict[str, Any]:
        time, event = patients.truth.reshape(-1, 2).T
        return super().details(patients, unscored) | {
            "patients_per_group": {"with the event": int(event.sum()), "censored": int((1 - event).sum())},
            "log_rank_p": log_rank(time, event, _is_high(patients)),
        }

    def charts(self, patients: Patients) -> list[Chart]:
        lines = []
        for colour, name in enumerate(self.outputs):
            if (members := _is_high(patients) == colour).any():
                time, event = patients.truth[members].T
                times, shares = kaplan_meier(time, event)
                censored = np.isin(times, time[event == 0])
                title = f"{name} ({members.sum()})"
                lines.append(Line([0, *times.tolist()], [1, *shares.tolist()], "steps", title, colour))
                lines.append(
                    Line(times[censored].tolist(), shares[censored].tolist(), "ticks", colour=colour)
                )
        return [Chart("Kaplan-Meier curves", self.column or "Time", "Share without the event", lines)]

    # Wording

    def prediction(self, scores: np.ndarray) -> str:
        return self.outputs[int(scores[0] > (self.cutoff or 0))]

    def cells(self, scores: np.ndarray) -> dict[str, Any]:
        return {"prediction": self.prediction(scores), "risk": float(scores[0]), "cut_off": self.cutoff}

    def headline(self, scores: np.ndarray) -> str:
        return f"{self.prediction(scores)}  {scores[0]:+.2f}"

    def readings(self, scores: np.ndarray) -> dict[str, str]:
        return {"risk": f"{scores[0]:+.2f}"}

    def error(self, scores: np.ndarray, case: Case) -> float | None:
        """By how much the risk of an early event is too low, or that of a long time too high."""
        if (target := self.target(case)) is None:
            return None
        excess = float(scores[0]) - (self.cutoff or 0)
        return excess if target[0] > self.typical_time else -excess if target[1] else None

    def is_wrong(self, scores: np.ndarray, case: Case) -> bool:
        return (self.error(scores, case) or 0) > 0

    def notes(self) -> list[str]:
        return [f"A risk above {self.cutoff or 0:+.2f}, the median of the training patients, counts as high."]


def _is_high(patients: Patients) -> np.ndarray:
    """With repeats, the groups are those of the first."""
    return patients.scores[0, :, 0] > patients.cutoffs[0]


def _outcome(case: Case) -> str:
    return f"{number(case.label or ''):.10g} ({'event' if case.event else 'censored'})"
