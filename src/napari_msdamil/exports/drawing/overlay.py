"""`Overlay`: a map as it is drawn, with its colours and its legend."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from PIL.ImageColor import getcolor

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.exports import colours
from napari_msdamil.exports.drawing.heat import clipped, scale_per_bag, scale_per_slide, strongest
from napari_msdamil.exports.drawing.views import ATTENTION, CONTRIBUTION, MASK, View
from napari_msdamil.methods.outputs import known_values
from napari_msdamil.storage.results.result import Result

FINE, PATCHES, PAPER = "fine", "patches", "paper"
LOOKS = {FINE: "Fine", PATCHES: "Whole patches", PAPER: "As in the paper"}


@dataclass(frozen=True)
class Style:
    """`opacity` and `top` are percentages. With `outlines`, a map's fill gives way at cell level."""

    look: str = FINE
    opacity: int = 60
    top: int = 100
    own_range: bool = False
    outlines: bool = True


@dataclass(frozen=True, eq=False)
class Overlay:
    """`colours` is (256, 4) RGBA from one of `limits` to the other, which the legend calls `ends`.

    A mask has `keys`, its colours by name, instead. At cell level an outline runs along each of `levels`,
    as a `smooth` curve or else around whole patches. A mask's `levels` are its classes, the last on top.
    """

    title: str
    heat: Map
    colours: np.ndarray
    limits: tuple[float, float]
    opacity: float
    ends: tuple[str, str] = ("", "")
    keys: Mapping[str, str] = field(default_factory=dict)
    levels: tuple[float, ...] = ()
    smooth: bool = True

    def rgba(self, values: np.ndarray) -> np.ndarray:
        low, high = self.limits
        rgba = self.colours[
            np.nan_to_num((values - low) * (255 / (high - low)) + 0.5).clip(0, 255).astype(np.uint8)
        ]
        rgba[np.isnan(values), 3] = 0
        return rgba

    @property
    def ramp(self) -> np.ndarray:
        """The legend's colours: those of the map over white, as (256, 3) RGB."""
        alpha = self.colours[:, 3:] / 255
        return np.round(self.colours[:, :3] * alpha + 255 * (1 - alpha)).astype(np.uint8)


def overlay_of(result: Result, view: View, style: Style) -> Overlay:
    if view.kind == MASK and result.mask:
        return mask_overlay(result.mask, style)
    if view.kind == CONTRIBUTION:  # whole patches, glass included, so that what is drawn adds up
        overlay = heat_overlay(view.maps(result, fine=False), view, replace(style, look=PATCHES), None)
    else:
        tissue = result.detected_tissue or view.score(result).tissue
        overlay = heat_overlay(view.maps(result, fine=style.look == FINE), view, style, tissue)
    return replace(overlay, title=overlay.title + " (draft)" * result.draft + " (quick)" * result.quick)


def mask_overlay(mask: Map, style: Style) -> Overlay:
    classes = {value: (name, colours.MASK_COLOURS[value]) for value, name in colours.MASK_NAMES.items()}
    overlay = labels_overlay(View(MASK).title, mask, classes, colours.MASK_OPACITY)
    return replace(overlay, levels=(STROMA, OTHER, TUMOR) * style.outlines)


def labels_overlay(
    title: str, labels: Map, classes: Mapping[int, tuple[str, str]], opacity: float = 0.8
) -> Overlay:
    """`classes` has the name and colour of each value that is drawn. The highest goes on up to 255."""
    table = np.zeros((256, 4), np.uint8)
    for value, (_, colour) in sorted(classes.items()):
        table[value:] = getcolor(colour, "RGBA")
    return Overlay(title, labels, table, (0.0, 255.0), opacity, keys=dict(classes.values()))


def heat_overlay(
    maps: dict[float, Map], view: View, style: Style, tissue: Map | None, *, rough: bool = False
) -> Overlay:
    """`maps` has the view's values at every scale, since they share one range unless the style says not."""
    maps = {view.scale: maps[view.scale]} if style.own_range else maps
    if view.kind == ATTENTION:
        maps = (scale_per_bag if style.look == PAPER else scale_per_slide)(maps)
    heat = strongest(clipped(maps[view.scale], tissue, smooth=style.look == FINE, rough=rough), style.top)
    title = view.title + f", top {style.top}%" * (style.top < 100)
    if view.kind == ATTENTION:
        table = _paper_table() if style.look == PAPER else _table(*colours.ATTENTION_COLOURS.items())
        overlay = Overlay(title, heat, table, (0, 1), 1, ("least", "most"), levels=(0.62, 0.85))
    else:
        if view.kind == CONTRIBUTION:
            limit = float(f"{np.abs(known_values(maps)).max(initial=1e-9):.2g}")
            table = _table(*colours.CONTRIBUTION_COLOURS.items())
        else:
            limit = _largest(maps[view.scale]) if style.own_range else colours.EVIDENCE_LIMIT
            table = _table(*colours.EVIDENCE_COLOURS.items())
        ends = f"−{limit:g} against", f"for +{limit:g}"
        levels = -0.35 * limit, 0.35 * limit
        overlay = Overlay(title, heat, table, (-limit, limit), 1, ends, levels=levels)
    smooth = style.look == FINE
    has_outlines = style.outlines and (smooth or view.kind == CONTRIBUTION)
    return replace(overlay, opacity=style.opacity / 100, levels=overlay.levels * has_outlines, smooth=smooth)


def _largest(heat: Map) -> float:
    return max(math.ceil(10 * np.nan_to_num(np.abs(heat.values)).max()), 1) / 10


@cache
def _table(*stops: tuple[float, str]) -> np.ndarray:
    places = [place for place, _ in stops]
    channels = np.transpose([getcolor(colour, "RGBA") for _, colour in stops])
    steps = np.arange(256) / 255
    return np.column_stack([np.interp(steps, places, each) for each in channels]).round().astype(np.uint8)


@cache
def _paper_table() -> np.ndarray:
    from matplotlib import colormaps

    return colormaps[colours.PAPER_COLOURS](np.arange(256), bytes=True)
