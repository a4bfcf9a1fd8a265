"""Charts as a picture."""

import io
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from napari_msdamil.evaluation.charts import Chart

GREY = "#999999"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255", "#999933")
STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "steps": {"drawstyle": "steps-post"},
    "dots": {"linestyle": "", "marker": "o", "markersize": 4, "alpha": 0.6, "markeredgewidth": 0},
    "bins": {"linewidth": 0.8},
    "ticks": {"linestyle": "", "marker": "|", "markersize": 6},
    "guide": {"linestyle": ":", "linewidth": 1, "color": GREY},
    "bars": {"fill": True},
}
MOST_NAMED = 12
LONGEST_NAME = 18
LETTERS_AN_INCH = 8
LARGE = 3
"""A plot that is so many inches high has room for the numbers at risk."""
EDITABLE_TEXT: dict[Any, Any] = {"pdf.fonttype": 42, "svg.fonttype": "none"}


def picture(charts: Sequence[Chart], kind: str, size: tuple[float, float], dpi: float = 150) -> bytes:
    """Return the charts side by side, as a file of this kind, such as png. `size` is in inches."""
    figure = Figure(figsize=size, dpi=dpi, layout="constrained")
    letters = max(LONGEST_NAME, round(LETTERS_AN_INCH * size[0] / len(charts)))
    for chart, panel in zip(charts, figure.subplots(1, len(charts), squeeze=False)[0], strict=True):
        title, x, y = (_short(each, letters + 8) for each in (chart.title, chart.x, chart.y))
        panel.set(title=title, xlabel=x, ylabel=y)
        if chart.counts:
            _matrix(panel, chart)
        else:
            _lines(panel, chart, letters)
        if size[1] >= LARGE:
            _at_risk(panel, chart)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    file = io.BytesIO()
    with nullcontext() if kind == "png" else rc_context(EDITABLE_TEXT):  # which all threads share
        figure.savefig(file, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()


def colour_of(index: int) -> str:
    """A negative index is a baseline's."""
    return GREY if index < 0 else COLOURS[index % len(COLOURS)]


def _lines(panel: Axes, chart: Chart, letters: int) -> None:
    named = []
    for line in chart.lines:
        style: dict[str, Any] = {"color": colour_of(line.colour)} | STYLES[line.style]
        if line.style == "bars":
            panel.stairs(line.y, line.x, **style)
            continue
        (drawn,) = panel.plot(line.x, line.y, **style)
        if line.name:
            named.append((drawn, _short(line.name, letters)))
        if line.style == "bins":
            areas = 8 + 160 * np.divide(line.patients, sum(line.patients))
            panel.scatter(line.x, line.y, areas, style["color"], clip_on=False)
        if line.style == "steps":
            panel.set_ylim(-0.03, 1.03)
    if chart.ticks:
        _name_columns(panel, chart.ticks)
        panel.set_xlim(-0.6, len(chart.ticks) - 0.4)
    if named:
        panel.legend(*zip(*named, strict=True), frameon=False, fontsize="small", handlelength=1)
    panel.spines[["top", "right"]].set_visible(False)


def _at_risk(panel: Axes, chart: Chart) -> None:
    """Write under each tick how many of each curve's patients are still followed."""
    curves = [line for line in chart.lines if line.style == "steps" and line.patients]
    place: dict[str, Any] = {"textcoords": "offset points", "va": "top", "fontsize": "small"}
    if curves:
        panel.annotate("Patients at risk", (0, 0), (0, -36), "axes fraction", **place)
    for row, line in enumerate(curves):
        for time in (each for each in panel.get_xticks() if 0 <= each <= panel.get_xlim()[1]):
            count = [*line.patients, 0][np.searchsorted(line.x, time)]
            below = (0, -48 - 11 * row)
            style: dict[str, Any] = place | {"ha": "center", "color": colour_of(line.colour)}
            panel.annotate(str(count), (time, 0), below, ("data", "axes fraction"), **style)


def _matrix(panel: Axes, chart: Chart) -> None:
    counts = np.array(chart.counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1.8, aspect="auto")
    names = [_short(name) for name in chart.classes] if len(counts) <= MOST_NAMED else []
    _name_columns(panel, chart.ticks or names)
    panel.set_yticks(range(len(names)), names, fontsize="small", rotation=90 * (len(names) < 3), va="center")
    for row, column in np.ndindex(counts.shape) if names else ():
        panel.text(column, row, f"{round(chart.counts[row][column], 1):g}", ha="center", va="center")


def _name_columns(panel: Axes, names: Sequence[str]) -> None:
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    lines = ["\n".join(map(_short, name.split("\n"))) for name in names]
    panel.set_xticks(range(len(names)), lines, fontsize="small", **slanted if len(names) > 2 else {})


def _short(name: str, letters: int = LONGEST_NAME) -> str:
    return name if len(name) <= letters else f"{name[: letters - 1]}…"
