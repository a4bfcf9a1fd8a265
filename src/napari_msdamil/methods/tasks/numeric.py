"""What regression and survival share.

A number is learnt as the log-odds between two outputs, "low" and "high". So poolings, maps and stored results
are the same for every task, and a patch's evidence for "high" is that patch's own standardised number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.values import number
from napari_msdamil.core.errors import InputError, listed
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import Task

FEWEST_PATIENTS = 6


@dataclass(frozen=True, kw_only=True)
class Numeric(Task):
    def __post_init__(self) -> None:
        if len(self.outputs) != 2:
            raise ValueError("a number has two outputs")

    @classmethod
    def numbers(cls, cases: Sequence[Case]) -> np.ndarray:
        """Return the labels as numbers, or raise which are none."""
        values = np.array([number(case.label or "") for case in cases], float)
        if wrong := [
            f"{cases[at].name}: {cases[at].label}" for at in np.flatnonzero(~np.isfinite(values)).tolist()
        ]:
            raise InputError(
                listed(
                    f"For {cls.name} these labels must be plain numbers, such as 1250 or 1.25:",
                    wrong,
                )
            )
        return values

    @classmethod
    def check(cls, cases: Sequence[Case], settings: Settings) -> None:
        if settings.trains_encoder:
            raise InputError(f"The task {cls.name} needs preset fast, without finetune.")
        if settings.positive or settings.sensitivity or settings.patient_rule != "mean":
            raise InputError(
                f"positive, sensitivity and the patient rule any are for classes, not {cls.name}."
            )
        if (count := len(set(map(patient_key, cases)))) < FEWEST_PATIENTS:
            raise InputError(f"Too few patients: {cls.name} needs {FEWEST_PATIENTS}, and there are {count}.")

    def check_external(self, cases: Sequence[Case]) -> None:
        self.numbers([case for case in cases if case.label is not None])
        if all(self.target(case) is None for case in cases):
            raise InputError(f"No slide of the external cohort has a label for {self.title}.")

    def shortage(self, cases: Sequence[Case]) -> str | None:
        enough = len(set(map(patient_key, cases))) >= FEWEST_PATIENTS
        return None if enough and self.learning.can_learn(np.array([*map(self.target, cases)])) else "slides"

    def most_folds(self, cases: Sequence[Case]) -> int:
        return len(set(map(patient_key, cases))) // 2

    def stratified(self, cases: Sequence[Case], most: int) -> list[Case]:
        """Patients are put in the order of their codes, and cut into equal parts."""
        codes = self.learning.codes(np.array([*map(self.target, cases)]))[:, 1].round(9)
        patients = dict.fromkeys(key for _, key in sorted(zip(codes, map(patient_key, cases), strict=True)))
        strata = {patient: rank * most // len(patients) for rank, patient in enumerate(patients)}
        names = self.outputs if most == 2 else [f"part {number + 1}" for number in range(most)]
        return [replace(case, label=names[strata[patient_key(case)]]) for case in cases]

    def from_area(self, cases: Sequence[Case], areas: np.ndarray, new_areas: np.ndarray) -> np.ndarray:
        """A straight line through the logarithm of the area."""
        known = areas > 0
        codes = self.learning.codes(np.array([*map(self.target, cases)])[known])
        centre = np.log(areas[known]).mean()
        sizes = np.log(areas[known]) - centre
        logits = codes.mean(axis=0) + np.outer(
            np.log(new_areas) - centre, sizes @ codes / (sizes @ sizes + 1e-6)
        )
        odds = np.exp(logits.clip(-30, 30))
        return odds / odds.sum(axis=1, keepdims=True)
