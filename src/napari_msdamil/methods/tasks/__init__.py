"""What a model predicts."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.values import number
from napari_msdamil.core.errors import InputError
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import Task, header_of
from napari_msdamil.methods.tasks.classification import Classification
from napari_msdamil.methods.tasks.regression import Regression
from napari_msdamil.methods.tasks.survival import Survival

TASKS: dict[str, type[Task]] = {each.name: each for each in (Classification, Regression, Survival)}
MOST_WHOLE, MOST_FRACTIONS = 8, 4
"""A column with more distinct numbers than this looks like a measurement, not like grades."""


def suggested_task(cases: Sequence[Case]) -> str:
    """Return the name of the task that the labels look like."""
    labels = {case.label for case in cases if case.label is not None}
    numbers = {value for value in map(number, labels) if value is not None}
    most = MOST_WHOLE if all(value.is_integer() for value in numbers) else MOST_FRACTIONS
    return Regression.name if len(numbers) > max(most, len(labels) / 2) else Classification.name


def task_type(cases: Sequence[Case], settings: Settings) -> type[Task]:
    """Return the task that the settings name. Without one it is classes, if the labels look like them."""
    if settings.task is None and suggested_task(cases) != Classification.name:
        count = len({case.label for case in cases} - {None})
        raise InputError(
            f"The column {header_of(cases, 'label') or 'label'} holds {count} different numbers, which "
            "suggests regression. Choose the task (--task): regression to predict the number, survival if it "
            "is a time to an event, or classification if each number is a class."
        )
    return TASKS[settings.task or Classification.name]


def recorded_task(record: Mapping[str, Any] | None, classes: Sequence[str]) -> Task:
    """Return the task that `Task.recorded` gave, or raise ValueError. No record means plain classes."""
    if not record:
        return Classification(list(classes))
    task = _schema(record["name"]).validate_python(record)
    if task.outputs != list(classes):
        raise ValueError("its task does not fit its outputs")
    return task


@cache
def _schema(name: str) -> TypeAdapter[Task]:
    return TypeAdapter(TASKS[name])
