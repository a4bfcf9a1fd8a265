"""The lines of the plots of a table's columns."""

from collections.abc import Sequence

import numpy as np

from napari_msdamil.evaluation.charts import Line
from napari_msdamil.evaluation.metrics.survival import kaplan_meier

BINS = 20
BLACK = 6


def histogram(values: Sequence[float] | np.ndarray) -> Line:
    counts, edges = np.histogram(values, BINS)
    return Line(edges.tolist(), counts.tolist(), "bars")


def points_and_quartiles(values: np.ndarray, place: int) -> list[Line]:
    """Return a group's points, side by side at random, under the box of its quartiles and median."""
    across = place + np.random.default_rng(place).uniform(-0.22, 0.22, len(values))
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    left, right = place - 0.3, place + 0.3
    box = [right, left, left, right, right, left, left], [median, median, low, low, high, high, median]
    return [Line(across.tolist(), values.tolist(), "dots", colour=place), Line(*box, "line", colour=BLACK)]


def survival_curve(outcomes: np.ndarray, name: str, colour: int) -> list[Line]:
    """Return the Kaplan-Meier curve of patients' (time, event), and a tick for each who is censored."""
    time, event = outcomes.T
    times, shares = kaplan_meier(time, event)
    censored = np.isin(times, time[event == 0])
    steps = [0, *times.tolist()]
    at_risk = (len(time) - np.searchsorted(np.sort(time), steps)).tolist()
    return [
        Line(steps, [1, *shares.tolist()], "steps", f"{name} ({len(time)})", colour, at_risk),
        Line(times[censored].tolist(), shares[censored].tolist(), "ticks", colour=colour),
    ]
