"""Which heatmap a window shows, and how. All of a window's widgets share one `Display`."""

import zlib
from dataclasses import asdict, dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from napari.utils.colormaps import Colormap
from psygnal import Signal

from napari_msdamil.exports.drawing.overlay import LOOKS, Overlay, Style, overlay_of
from napari_msdamil.exports.drawing.panes import FAINT, Pane
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View, kinds_of, main_kinds, views_of
from napari_msdamil.gui.common.library import memorise, recall
from napari_msdamil.storage.results.result import Result

ONE, SCALES, KINDS = "One map", "Each scale", "Each kind"
REMEMBERED = {
    "opacity": range(101),
    "look": tuple(LOOKS),
    "own_range": (False, True),
    "outlines": (False, True),
}


@dataclass(eq=False)
class Display:
    """`wanted` is the user's choice, which lasts from case to case, and `panes` what stands side by side.

    The view is `close` at cell level. `refined` has, for a result from the cache, a copy with the detail that
    has been filled in for the screen.

    `sections` are the slide's IHC by marker, and `beside` names the one that stands beside the one map.
    A `pair` of panes takes the place of all others, for landmarks to be `clicked` in it.
    """

    wanted: View = field(default_factory=View)
    style: Style = field(default_factory=Style)
    panes: str = ONE
    close: bool = False
    sections: dict[str, Pane] = field(default_factory=dict)
    beside: str = ""
    pair: tuple[Pane, ...] = ()
    refined: WeakKeyDictionary[Result, Result] = field(default_factory=WeakKeyDictionary)
    _drawn: WeakKeyDictionary[Result, dict[View, tuple[Style, Overlay]]] = field(
        default_factory=WeakKeyDictionary
    )
    changed = Signal()
    clicked = Signal(int, object, object)
    """A linked pane's index, the (y, x) in µm that was clicked in it, and its `Window`."""

    def set(self, **values: Any) -> None:
        """Change any fields, or any of the style's."""
        styled = {name: values.pop(name) for name in asdict(self.style) if name in values}
        vars(self).update(values, style=replace(self.style, **styled))
        if styled.keys() & REMEMBERED:
            memorise("heatmap", {name: getattr(self.style, name) for name in REMEMBERED})
        self.changed.emit()

    def view(self, result: Result, *, has_mask: bool) -> View:
        """Return what is wanted as far as the result has it, and otherwise its most attended scale."""
        wanted = self.wanted
        kinds = kinds_of(result)
        if has_mask and (wanted.kind == MASK or not kinds):
            return View(MASK)
        if wanted.kind == NOTHING or not kinds:
            return View(NOTHING)
        alike = [
            each for each in (View(wanted.kind, wanted.name), *main_kinds(result)) if each.kind == wanted.kind
        ]
        return replace(
            next((each for each in alike if each in kinds), kinds[0]),
            scale=wanted.scale if wanted.scale in result.attention else result.main_scale,
            member=wanted.member if wanted.member in result.members and len(result.members) > 1 else "",
        )

    def pane_views(self, result: Result, *, has_mask: bool) -> list[View]:
        """Return what stands side by side: the wanted map at each scale, or each kind at the wanted scale."""
        view = self.view(result, has_mask=has_mask)
        if self.panes == ONE or not result.attention:
            return [view]
        if self.panes == SCALES:
            return views_of(result, view) if view.scale else [view]
        scale = self.wanted.scale if self.wanted.scale in result.attention else result.main_scale
        kinds = [replace(each, scale=scale, member=view.member) for each in main_kinds(result, view.name)]
        return kinds + [View(MASK)] * has_mask

    def drawn(self, view: View, result: Result) -> Overlay:
        """Return a heatmap as it is on screen: the very same values as last time, if nothing changed them."""
        result = self.refined.get(result, result)
        known = self._drawn.setdefault(result, {})
        style = replace(self.style, opacity=0)
        if view not in known or known[view][0] != style:
            known[view] = style, overlay_of(result, view, style)
        return replace(known[view][1], opacity=self.style.opacity / 100)

    def layer_options(self, overlay: Overlay) -> dict[str, Any]:
        name = f"msdamil {zlib.crc32(overlay.colours.tobytes()):08x}"
        return {
            "colormap": Colormap(overlay.colours / 255, name=name, display_name="MS-DA-MIL"),
            "contrast_limits": overlay.limits,
            "opacity": overlay.opacity * (FAINT if self.close and overlay.levels else 1),
        }


def remembered_display() -> Display:
    saved = recall("heatmap", dict).items()
    return Display(style=Style(**{name: value for name, value in saved if value in REMEMBERED.get(name, ())}))
