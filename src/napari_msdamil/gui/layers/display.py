"""Which heatmap a window shows, and how. All of a window's widgets share one `Display`."""

from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from napari.utils.colormaps import Colormap, ensure_colormap
from psygnal import Signal

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import ATTENTION_COLOURS, EVIDENCE_COLOURS, EVIDENCE_LIMIT
from napari_msdamil.gui.common.library import memorise, recall
from napari_msdamil.gui.layers.heat import scale_per_bag, scale_per_slide, smoothed, strongest
from napari_msdamil.methods.score import Score
from napari_msdamil.storage.results.result import Result

ATTENTION, EVIDENCE, MASK, NOTHING = "attention", "evidence", "tumor/stroma", "nothing"
COLOURS = {ATTENTION_COLOURS: "Colour-blind safe", "turbo": "Blue to red (paper)"}
DIVERGING = Colormap(list(EVIDENCE_COLOURS), name="against, for")
REMEMBERED = {
    "opacity": range(101),
    "colours": tuple(COLOURS),
    "smooth": (False, True),
    "per_bag": (False, True),
}
_EVIDENCE: WeakKeyDictionary[Score, dict[str, dict[float, Map]]] = WeakKeyDictionary()
_DRAWN: WeakKeyDictionary[Result, dict["View", tuple[object, Map]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class View:
    """One of a result's maps. `name` is the class of evidence; `member` is "" for the model as a whole."""

    kind: str = ATTENTION
    name: str = ""
    scale: float = 0.0
    member: str = ""

    @property
    def title(self) -> str:
        return self.kind + f" for {self.name}" * bool(self.name)

    @property
    def role(self) -> str:
        return (
            self.title + f" {self.scale:g} µm/px" * bool(self.scale) + f" ({self.member})" * bool(self.member)
        )

    def is_in(self, result: Result) -> bool:
        known = View(self.kind, self.name) in kinds_of(result)
        return known and self.scale in result.attention and self.member in ("", *result.members)

    def score(self, result: Result) -> Score:
        return result.members[self.member] if self.member else result

    def maps(self, result: Result) -> dict[float, Map]:
        """Return the stored values at every scale. Evidence is worked out once."""
        score = self.score(result)
        if self.kind == ATTENTION or not score.all_outputs:
            return score.attention
        known = _EVIDENCE.setdefault(score, {})
        if self.name not in known:
            known[self.name] = score.evidence(self.name)
        return known[self.name]


def kinds_of(result: Result) -> list[View]:
    """Return the kinds of heatmap that a result has, its own first."""
    if not result.attention:
        return []
    own = View() if result.attends else View(EVIDENCE, result.main_output)
    evidence = [View(EVIDENCE, name) for name in result.probabilities if result.all_outputs]
    return list(dict.fromkeys([own, *evidence]))


def views_of(result: Result) -> list[View]:
    """Return the heatmaps that always get a layer: the result's own kind at each scale."""
    return [replace(kinds_of(result)[0], scale=scale) for scale in result.attention]


@dataclass(eq=False)
class Display:
    """`wanted` is the user's choice, which lasts from case to case. `opacity` and `top` are percentages."""

    wanted: View = field(default_factory=View)
    opacity: int = 50
    top: int = 100
    colours: str = ATTENTION_COLOURS
    smooth: bool = False
    per_bag: bool = False
    changed = Signal()

    def set(self, **values: Any) -> None:
        vars(self).update(values)
        if values.keys() & REMEMBERED:
            memorise("heatmap", {name: getattr(self, name) for name in REMEMBERED})
        self.changed.emit()

    def view(self, result: Result, *, has_mask: bool) -> View:
        """Return what is wanted as far as the result has it, and otherwise its most attended scale."""
        wanted = self.wanted
        kinds = kinds_of(result)
        if has_mask and (wanted.kind == MASK or not kinds):
            return View(MASK)
        if wanted.kind == NOTHING or not kinds:
            return View(NOTHING)
        kind = View(wanted.kind, wanted.name)
        return replace(
            kind if kind in kinds else kinds[0],
            scale=wanted.scale if wanted.scale in result.attention else result.main_scale,
            member=wanted.member if wanted.member in result.members and len(result.members) > 1 else "",
        )

    def drawn(self, view: View, result: Result) -> Map:
        """Return the values on screen: the very same map as last time, if nothing bears on it."""
        known = _DRAWN.setdefault(result, {})
        settings = (self.per_bag, self.smooth, self.top)
        if view not in known or known[view][0] != settings:
            maps = view.maps(result)
            if view.kind == ATTENTION:
                maps = (scale_per_bag if self.per_bag else scale_per_slide)(maps)
            shown = smoothed(maps[view.scale]) if self.smooth else maps[view.scale]
            known[view] = settings, strongest(shown, self.top)
        return known[view][1]

    def style(self, role: str) -> dict[str, Any]:
        """Return napari's options for a heatmap's layer."""
        colours = ensure_colormap(self.colours)
        limits = (0.0, 1.0)
        if role.startswith(EVIDENCE):
            colours = DIVERGING
            limits = (-EVIDENCE_LIMIT, EVIDENCE_LIMIT)
        return {"colormap": colours, "contrast_limits": limits, "opacity": self.opacity / 100}


def remembered_display() -> Display:
    saved = recall("heatmap", dict).items()
    return Display(**{name: value for name, value in saved if value in REMEMBERED.get(name, ())})
