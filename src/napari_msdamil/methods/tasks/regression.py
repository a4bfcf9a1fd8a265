"""Predicting a number, such as a Ki67 index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.evaluation.endpoints.numbers import NumberEndpoint
from napari_msdamil.methods.learning import NumberLearning
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import header_of
from napari_msdamil.methods.tasks.numeric import Numeric
from napari_msdamil.methods.tasks.wording import NumberWording


@dataclass(frozen=True, kw_only=True)
class Regression(Numeric):
    """The labels have the `mean` and standard `deviation`. Only if `signed` is an answer negative."""

    name = "regression"
    mean: float
    deviation: float
    signed: bool

    @property
    def learning(self) -> NumberLearning:
        return NumberLearning(len(self.outputs), self.mean, self.deviation)

    @cached_property
    def endpoint(self) -> NumberEndpoint:
        return NumberEndpoint(
            self.outputs,
            self.cutoff,
            column=self.column,
            mean=self.mean,
            deviation=self.deviation,
            signed=self.signed,
        )

    @cached_property
    def wording(self) -> NumberWording:
        return NumberWording(self.endpoint)

    @classmethod
    def of(cls, cases: Sequence[Case], settings: Settings) -> Self:
        values = np.sort(cls.numbers(cases))
        cls.check(cases, settings)
        if not np.ptp(values):
            raise InputError(f"Every label is {cases[0].label}, so there is nothing to learn.")
        column = header_of(cases, "label")
        return cls(
            outputs=[f"{end} {column or 'value'}" for end in ("low", "high")],
            column=column,
            mean=float(values.mean()),
            deviation=float(values.std()),
            signed=bool(values[0] < 0),
        )

    @property
    def fingerprint_parts(self) -> tuple[Any, ...]:
        return self.mean, self.deviation, self.signed
