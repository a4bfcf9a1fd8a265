"""A figure for a paper: panes side by side, each with its legend, and a scale bar."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_file
from napari_msdamil.core.maps import Box
from napari_msdamil.evaluation.report.drawing import EDITABLE_TEXT
from napari_msdamil.exports.drawing.overlay import Overlay, Style
from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.sections import SectionPane
from napari_msdamil.exports.drawing.views import NOTHING, View, views_of
from napari_msdamil.exports.drawing.window import Window, scale_bar
from napari_msdamil.ihc.agreement.comparison import BASELINE, Comparison
from napari_msdamil.ihc.counting.fields import NUCLEAR
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result

SUFFIXES = (".png", ".pdf", ".svg", ".tif")
DPI = 300
SIDE, LEAST_WIDTH, GAP, TITLE, LEGEND, LINE = 3.2, 2.7, 0.12, 0.26, 0.36, 0.15
"""In inches."""
MOST_COLUMNS = 4


def check_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a figure's name must end in one of {', '.join(SUFFIXES)}.")


def save_figure(path: PathLike, slide: Slide, panes: Sequence[Pane], box: Box) -> None:
    check_suffix(path)
    with atomic_file(path) as temporary, rc_context(EDITABLE_TEXT):
        draw_figure(slide, panes, box).savefig(temporary, dpi=DPI, format=Path(path).suffix.lower()[1:])


def save_comparison(
    path: PathLike, comparisons: Mapping[str, Comparison], result: Result | None, style: Style
) -> None:
    """Write the MS-DA-MIL paper's Figure 5. `comparisons` has one for each marker."""
    first = next(iter(comparisons.values()))
    top, left = first.dab.origin
    bottom, right = np.multiply(first.dab.values.shape, first.dab.cell) + first.dab.origin
    save_figure(
        path, first.aligned.he, comparison_panes(comparisons, result, style), (top, left, bottom, right)
    )


def comparison_panes(
    comparisons: Mapping[str, Comparison], result: Result | None, style: Style
) -> list[Pane]:
    """Return the H&E, the result's map at each scale and the aligned sections, with their agreement."""

    def scores(name: str, prefix: str = "") -> str:
        pairs = comparisons.items()
        return "\n".join(f"{prefix}{marker}: ρ = {each.agreements[name].spearman}" for marker, each in pairs)

    warnings = next(iter(comparisons.values())).warnings
    panes = [Pane(View(NOTHING).title, caption="\n".join([scores(BASELINE, f"{BASELINE} and "), *warnings]))]
    if result and result.attention:
        panes += [
            replace(Pane.of(result, view, style), caption=scores(view.role)) for view in views_of(result)
        ]
    return panes + [
        SectionPane(marker, section=each.aligned, caption=_caption(each))
        for marker, each in comparisons.items()
    ]


def _caption(comparison: Comparison) -> str:
    lines = [f"true shape; DAB positive from OD {comparison.threshold:.2f}"]
    if count := comparison.count:
        what = "nuclei" if count.fields.kind == NUCLEAR else "area"
        lines.append(f"positive {what}, %: {count.shares['all'].percent:.1f}")
        lines += [f"from a random {int(100 * count.done)}% of the section"] * (count.done < 1)
    return "\n".join(lines)


def draw_figure(slide: Slide, panes: Sequence[Pane], box: Box) -> Figure:
    window = Window.over(box, SIDE * DPI)
    tissue = window.read(slide)
    height, width = np.divide(window.shape, DPI)
    rows = _rows(panes)
    lines = max(len(pane.caption.splitlines()) for pane in panes)
    column = max(width, LEAST_WIDTH) + GAP
    row = TITLE + height + LEGEND + LINE * lines
    figure = Figure((column * max(map(len, rows)) + GAP, row * len(rows) + GAP), DPI)
    top, left, bottom, right = window.box

    def axes(x: float, y: float, across: float, down: float) -> Axes:
        """The place is in inches from the figure's top left."""
        whole = figure.get_size_inches()
        return figure.add_axes(tuple(np.divide((x, whole[1] - y - down, across, down), np.tile(whole, 2))))

    for down, own in enumerate(rows):
        for across, pane in enumerate(own):
            if pane is None:
                continue
            x = GAP + across * column
            y = GAP / 2 + down * row + TITLE
            picture = axes(x + (column - GAP - width) / 2, y, width, height)
            pixels = pane.pixels(slide, window, tissue)
            picture.imshow(pixels, extent=(left, right, bottom, top), interpolation="none", aspect="auto")
            _frame(picture).set_title(
                pane.title, parse_math=False, fontsize=min(9, 340 / len(pane.title)), pad=4
            )
            _scale_bar(picture, *scale_bar(right - left, slide), window.step)
            below = axes(x + 0.15 * column, y + height + 0.07, 0.7 * column - GAP, 0.08)
            _legend(below, pane.legend)
            caption: dict[str, Any] = {"ha": "center", "va": "top", "fontsize": 7, "parse_math": False}
            below.annotate(pane.caption, (0.5, 0), (0, -14), "axes fraction", "offset points", **caption)
    return figure


def _rows(panes: Sequence[Pane]) -> list[list[Pane | None]]:
    """Several kinds of map at several scales get a row each, so that a scale has a column."""
    maps = (pane for pane in panes if pane.view.scale)
    kinds = [list(own) for _, own in groupby(maps, lambda pane: (pane.view.kind, pane.view.name))]
    if len(kinds) < 2 or len(kinds[0]) < 2:
        count = -(-len(panes) // MOST_COLUMNS)
        columns = -(-len(panes) // count)
        return [list(panes[start : start + columns]) for start in range(0, len(panes), columns)]
    others = [pane for pane in panes if not pane.view.scale]
    rows = []
    for index, own in enumerate(kinds):
        beside: list[Pane | None] = [*others[index :: len(kinds)]] or [None] * bool(others)
        rows.append([*beside[:1], *own, *beside[1:]])
    return rows


def _frame(panel: Axes) -> Axes:
    panel.set(xticks=[], yticks=[])
    panel.spines[:].set(linewidth=0.4, color="#777777")
    return panel


def _legend(panel: Axes, overlay: Overlay | None) -> None:
    if overlay is None or overlay.keys:
        panel.set_axis_off()
    if overlay and overlay.keys:
        keys = [Patch(color=colour, label=name) for name, colour in overlay.keys.items()]
        panel.legend(
            handles=keys, loc="center", ncols=3, fontsize=7, frameon=False, handlelength=1, columnspacing=1
        )
    elif overlay:
        panel.imshow(overlay.ramp[None], extent=(0, 1, 0, 1), aspect="auto")
        _frame(panel).set_xticks((0, 1), overlay.ends, fontsize=7)
        panel.tick_params(length=0, pad=2)


def _scale_bar(panel: Axes, length: float, label: str, step: float) -> None:
    style = {"sep": 2, "pad": 0.25, "size_vertical": 7 * step, "fontproperties": {"size": 7}}
    bar = AnchoredSizeBar(panel.transData, length, label, "lower left", **style)
    bar.patch.set(linewidth=0, alpha=0.85)
    panel.add_artist(bar)
