"""The MS-DA-MIL paper's Figure 5: H&E, attention at each scale, and the aligned IHC sections."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_msdamil.core.files import PathLike, atomic_file
from napari_msdamil.core.maps import Map
from napari_msdamil.ihc.agreement.comparison import BASELINE, Comparison, attention_name
from napari_msdamil.ihc.agreement.marker import unit_spacing
from napari_msdamil.methods.outputs import known_values

INCHES = 3.6
DPI = 300


def save_figure(
    path: PathLike, comparisons: Mapping[str, Comparison], attention: Mapping[float, Map]
) -> None:
    """Write the figure for one H&E. `comparisons` has one for each marker."""
    with atomic_file(path) as draft:
        draw_figure(comparisons, attention).savefig(draft, dpi=DPI, bbox_inches="tight")


def draw_figure(comparisons: Mapping[str, Comparison], attention: Mapping[float, Map]) -> Figure:
    first = next(iter(comparisons.values()))
    he = first.aligned.he
    height, width = np.multiply(first.dab.values.shape, first.dab.cell)
    cell = max(height, width) / (INCHES * DPI)
    spacing = unit_spacing(he)
    shape = max(1, round(height / cell)), max(1, round(width / cell))
    window = tuple(np.divide(first.dab.origin, spacing)), shape, (cell / spacing[0], cell / spacing[1])
    pixels = Map(he.pyramid.read(*window), cell, first.dab.origin)
    count = 1 + len(attention) + len(comparisons)
    figure = Figure((INCHES * count * max(width / max(height, width), 0.7), INCHES + 1), layout="compressed")
    panels = list(figure.subplots(1, count, sharex=True, sharey=True))
    _panel(panels[0], pixels, "H&E", _scores(comparisons, BASELINE, f"{BASELINE} and "))
    _scale_bar(panels[0], width, first.unit)
    logits = known_values(dict(attention))
    for panel, (scale, heatmap) in zip(panels[1:], sorted(attention.items()), strict=False):
        name = attention_name(scale)
        _panel(panel, pixels, name.replace("a", "A", 1), _scores(comparisons, name))
        heat = _show(panel, heatmap, cmap="turbo", alpha=0.65, vmin=logits.min(), vmax=logits.max())
    for panel, (marker, each) in zip(panels[-len(comparisons) :], comparisons.items(), strict=True):
        section = Map(each.aligned.read(*window), cell, first.dab.origin)
        _panel(panel, section, marker, f"aligned; DAB positive from OD {each.threshold:.2f}")
    if attention:
        figure.colorbar(heat, ax=panels[len(attention)], label="attention logit", fraction=0.05, pad=0.02)
    return figure


def _panel(panel: Axes, pixels: Map, title: str, caption: str) -> None:
    _show(panel, pixels)
    panel.set(xticks=[], yticks=[], autoscale_on=False)
    panel.set_title(title, parse_math=False)
    panel.set_xlabel(caption, parse_math=False, fontsize=8)


def _show(panel: Axes, image: Map, **style: Any) -> AxesImage:
    top, left = image.origin
    bottom, right = np.multiply(image.values.shape[:2], image.cell) + image.origin
    return panel.imshow(image.values, extent=(left, right, bottom, top), interpolation="nearest", **style)


def _scores(comparisons: Mapping[str, Comparison], name: str, prefix: str = "") -> str:
    return "\n".join(
        f"{prefix}{marker}: ρ = {each.agreements[name].spearman}" for marker, each in comparisons.items()
    )


def _scale_bar(panel: Axes, width: float, unit: str) -> None:
    length = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, width)[1]
    panel.add_artist(AnchoredSizeBar(panel.transData, length, f"{length:g} {unit}", "lower left", sep=3))
