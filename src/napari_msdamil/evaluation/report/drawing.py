"""Charts as a picture."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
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
    "ticks": {"linestyle": "", "marker": "|", "markersize": 6},
    "guide": {"linestyle": ":", "linewidth": 1, "color": GREY},
}
MOST_NAMED = 12
LONGEST_NAME = 18


def picture(charts: Sequence[Chart], kind: str, size: tuple[float, float], dpi: float = 150) -> bytes:
    """Return the charts side by side, as a file of this kind, such as png. `size` is in inches."""
    figure = Figure(figsize=size, dpi=dpi, layout="constrained")
    for chart, panel in zip(charts, figure.subplots(1, len(charts), squeeze=False)[0], strict=True):
        panel.set(title=chart.title, xlabel=chart.x, ylabel=chart.y)
        (_matrix if chart.counts else _lines)(panel, chart)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return saved(figure, kind)


def saved(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()


def _lines(panel: Axes, chart: Chart) -> None:
    named = []
    for line in chart.lines:
        style: dict[str, Any] = {"color": COLOURS[line.colour % len(COLOURS)]} | STYLES[line.style]
        (drawn,) = panel.plot(line.x, line.y, **style)
        if line.name:
            named.append((drawn, _short(line.name)))
        if line.style == "steps":
            panel.set_ylim(-0.03, 1.03)
    if named:
        panel.legend(*zip(*named, strict=True), frameon=False, fontsize="small", handlelength=1)
    panel.spines[["top", "right"]].set_visible(False)


def _matrix(panel: Axes, chart: Chart) -> None:
    counts = np.array(chart.counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1.8, aspect="auto")
    names = [_short(name) for name in chart.classes] if len(counts) <= MOST_NAMED else []
    panel.set_xticks(range(len(names)), names, fontsize="small", rotation=45 * (len(names) > 2))
    panel.set_yticks(range(len(names)), names, fontsize="small", rotation=90 * (len(names) < 3), va="center")
    for row, column in np.ndindex(len(names), len(names)):
        panel.text(column, row, f"{round(chart.counts[row][column], 1):g}", ha="center", va="center")


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
