"""The figures of one set of held-out predictions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import find_class
from napari_msdamil.evaluation.metrics.classification import OVERALL, PER_CLASS, Key
from napari_msdamil.evaluation.metrics.intervals import Bootstrap, Figure
from napari_msdamil.evaluation.metrics.patients import Patients, by_patient, scored

TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


def held_out(
    cases: Sequence[Case],
    probabilities: np.ndarray,
    classes: Sequence[str],
    seed: int,
    positive: str | None = None,
) -> dict[str, Any]:
    """Return metrics with 95% intervals and the counts behind them, ready for JSON and free of IDs.

    `probabilities` is (slides, classes), or (repeats, slides, classes) for the mean over repeats. A
    row of NaN is a slide without a score. Each patient counts once per label. Each metric is a
    `Figure`: see `arrange` for where it stands. `confusion` has a row for each true class.
    """
    positive = find_class(positive, classes) if positive else None
    patients, has_score = by_patient(cases, probabilities, classes), scored(probabilities)
    slides = Counter((case.label, ok) for case, ok in zip(cases, has_score.tolist(), strict=True))
    return {
        "patients": len(set(patients.patient)),
        "slides": sum(slides[name, True] for name in classes),
        "patients_per_class": dict(zip(classes, patients.per_class.tolist(), strict=True)),
        "unscored": {name: slides[name, False] for name in classes},
        "corrected": sum(case.corrected for case in cases),
        "classes": list(classes),
        "positive": positive,
        **arrange(Bootstrap(patients, seed).intervals(), classes, positive),
        "confusion": _confusion(patients).tolist(),
    }


def arrange(found: Mapping[Key, Any], classes: Sequence[str], positive: str | None) -> dict[str, Any]:
    """Return overall metrics under their names, and each class's under `per_class`.

    AUC and average precision are means over the classes, each against the rest. A positive class
    lends its own average precision instead, and its precision, recall and F1.
    """
    per_class = {label: {name: found.get((name, c)) for name in PER_CLASS} for c, label in enumerate(classes)}
    lent = {name: per_class[positive][name] for name in PER_CLASS if name != "auc"} if positive else {}
    return {name: found.get((name, None)) for name in OVERALL} | lent | {"per_class": per_class}


def describe(figures: Mapping[str, Any]) -> str:
    """Return `held_out`'s figures as a few lines of plain text."""
    counts = ", ".join(f"{name}: {count}" for name, count in figures["patients_per_class"].items())
    lines = [f"On {figures['patients']} held-out patients ({counts}), with 95% intervals:"]
    for name in ("auc", "balanced_accuracy", "accuracy"):
        lines.append(f"  {TITLES[name]} {with_interval(figures[name])}")
    for label in shown(figures):
        own = figures["per_class"][label]
        lines.append(
            f"  {label}: precision {with_interval(own['precision'])}, recall {with_interval(own['recall'])}, "
            f"F1 {with_interval(own['f1'])}"
        )
    if any(figures["unscored"].values()):
        lines.append(f"  Slides without a score ({unscored_text(figures)}) are left out.")
    if figures["corrected"]:
        lines.append(f"  {corrected_text(figures['corrected'])}")
    return "\n".join(lines)


def corrected_text(count: int) -> str:
    were = "1 label was" if count == 1 else f"{count} labels were"
    return f"{were} corrected in review, after seeing predictions, so these figures may be too high."


def shown(figures: Mapping[str, Any]) -> list[str]:
    """Return the classes whose precision, recall and curves are shown."""
    return [figures["positive"]] if figures["positive"] else figures["classes"]


def with_interval(figure: Figure, sign: str = "") -> str:
    if figure is None:
        return "undefined"
    return f"{figure['value']:{sign}.3f} ({figure['low']:{sign}.3f} to {figure['high']:{sign}.3f})"


def unscored_text(figures: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in figures["unscored"].items() if count) or "0"


def _confusion(patients: Patients) -> np.ndarray:
    """Return counts by true and predicted class; with repeats, their mean."""
    repeats, _, classes = patients.probabilities.shape
    cells = patients.truth * classes + patients.probabilities.argmax(axis=2)
    counts = np.bincount(cells.ravel(), minlength=classes**2).reshape(classes, classes)
    return counts if repeats == 1 else counts / repeats
