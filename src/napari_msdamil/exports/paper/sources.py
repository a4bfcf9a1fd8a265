"""What the export for a paper is written from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.evaluation.experiment import EXTERNAL
from napari_msdamil.evaluation.metrics.summary import Figures
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.models.facts import ModelFacts


@dataclass(frozen=True, eq=False)
class Validation:
    """`metrics` is the content of its metrics.json, and `cases` are the slides that it scored."""

    name: str
    metrics: Figures
    charts: Sequence[Chart]
    cases: Sequence[Case]

    @property
    def title(self) -> str:
        return f"External cohort ({self.name})"

    @property
    def figures(self) -> Figures:
        return self.metrics["runs"][0][EXTERNAL]

    @property
    def facts(self) -> Figures:
        return self.metrics["validation"]


@dataclass(frozen=True, eq=False)
class Sources:
    """A model, those of its training `cases` that are known, and the names of the tissue that it ignores.

    `held_out` has its own figures, and is empty if today's patient IDs show that they are not held out.
    """

    facts: ModelFacts
    held_out: Figures
    cases: Sequence[Case]
    ignored: Sequence[str]
    validations: Sequence[Validation]

    @cached_property
    def task(self) -> Task:
        return self.facts.read_task()


def learnt_from(facts: ModelFacts) -> dict[str, dict[str, Any]]:
    """Return the slides of the folds, without those that only adapted the model or taught its segmenter."""
    return {slide: item for slide, item in facts.training.items() if "split" in item} or facts.training
