"""Every metric's title and range."""

from dataclasses import dataclass
from math import inf

Key = tuple[str, int | None]
"""A metric's name, and its class or None for all patients together."""

Figure = dict[str, float] | None
"""`value`, `low` and `high`, or None where the patients do not define the metric."""


@dataclass(frozen=True)
class Metric:
    title: str
    lowest: float = 0
    highest: float = 1


METRICS = {
    "auc": Metric("AUC"),
    "balanced_accuracy": Metric("Balanced accuracy"),
    "accuracy": Metric("Accuracy"),
    "average_precision": Metric("Average precision"),
    "sensitivity": Metric("Sensitivity"),
    "specificity": Metric("Specificity"),
    "precision": Metric("Precision"),
    "recall": Metric("Recall"),
    "f1": Metric("F1"),
    "brier": Metric("Brier score"),
    "spearman": Metric("Spearman correlation", lowest=-1),
    "pearson": Metric("Pearson correlation", lowest=-1),
    "mae": Metric("Mean absolute error", highest=inf),
    "c_index": Metric("C-index"),
}
TITLES = {name: metric.title for name, metric in METRICS.items()}
HEADLINE = ("auc", "balanced_accuracy", "accuracy", "spearman", "pearson", "mae", "c_index")
"""Those that stand beside a model's name. The first that a task has is its main one."""
