"""ROC, precision-recall and calibration curves. The page draws the legend, which holds users' text."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from napari_msdamil.evaluation.metrics.patients import Patients
from napari_msdamil.evaluation.report.drawing import GREY, saved

BINS = 5
PANELS = (
    ("ROC", "False positive rate", "True positive rate"),
    ("Precision and recall", "Recall", "Precision"),
    ("Calibration", "Predicted probability", "Observed share"),
)


def curves(lines: Sequence[tuple[Patients, str]], c: int) -> bytes | None:
    """Return an SVG of class `c` against the rest for each (patients, colour), with repeats pooled.

    Returns None unless the patients lie on both sides.
    """
    positive = lines[0][0].truth == c
    if positive.all() or not positive.any():
        return None
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    roc, pr, calibration = axes = figure.subplots(1, 3)
    for panel, (title, x, y), chance in zip(
        axes, PANELS, ([0, 1], [positive.mean()] * 2, [0, 1]), strict=True
    ):
        panel.plot([0, 1], chance, ":", color=GREY, linewidth=1)
        panel.set(title=title, xlabel=x, ylabel=y, xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
        panel.spines[["top", "right"]].set_visible(False)
    for patients, colour in lines:
        truth = np.tile(positive, len(patients.scores))
        score = patients.scores[..., c].ravel()
        roc.plot(*roc_curve(truth, score)[:2], color=colour)
        precision, recall, _ = precision_recall_curve(truth, score)
        pr.plot(recall, precision, color=colour, drawstyle="steps-post")
        _reliability(calibration, truth, score, colour)
    return saved(figure, "svg")


def _reliability(panel: Axes, truth: np.ndarray, score: np.ndarray, colour: str) -> None:
    """Draw a dot for each bin of probability, with an area that grows with its share of the patients."""
    _, bins, sizes = np.unique(
        np.minimum(score * BINS, BINS - 1).astype(int), return_inverse=True, return_counts=True
    )
    predicted, observed = (np.bincount(bins, values) / sizes for values in (score, truth))
    panel.plot(predicted, observed, color=colour, linewidth=0.8)
    panel.scatter(predicted, observed, 8 + 160 * sizes / sizes.sum(), colour, clip_on=False)
