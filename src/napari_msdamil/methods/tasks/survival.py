"""Predicting who will have an event sooner, from times of which some ended without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.leaks import refuse_two_sides
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.survival import refuse_informative_gaps
from napari_msdamil.cohort.values import number
from napari_msdamil.core.errors import InputError, listed
from napari_msdamil.evaluation.endpoints.numbers import SurvivalEndpoint
from napari_msdamil.methods.learning import SurvivalLearning
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import header_of
from napari_msdamil.methods.tasks.numeric import Numeric
from napari_msdamil.methods.tasks.wording import SurvivalWording

FEWEST_EVENTS = 3


@dataclass(frozen=True, kw_only=True)
class Survival(Numeric):
    """A target is (time, event), and the score is the risk: the log of Cox's hazard ratio.

    The cut-off, between low and high risk, is the training patients' median. Half of their events came by the
    `typical_time`.
    """

    name = "survival"
    typical_time: float

    @property
    def learning(self) -> SurvivalLearning:
        return SurvivalLearning(len(self.outputs))

    @cached_property
    def endpoint(self) -> SurvivalEndpoint:
        return SurvivalEndpoint(self.outputs, self.cutoff, column=self.column, typical_time=self.typical_time)

    @cached_property
    def wording(self) -> SurvivalWording:
        return SurvivalWording(self.endpoint)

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
    def has_cutoff(self) -> bool:
        return True

    def tuned(self, cases: Sequence[Case], probabilities: np.ndarray) -> Self:
        return replace(self, cutoff=float(np.median(self.endpoint.patients(cases, probabilities).scores)))


def _outcome(case: Case) -> str:
    return f"{number(case.label or ''):.10g} ({'event' if case.event else 'censored'})"
