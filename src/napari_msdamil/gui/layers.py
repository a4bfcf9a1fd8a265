"""Slides, maps and results as layers.

World coordinates are (y, x) µm from the slide's corner, as in a `Map`; pixels where µm/px is unknown.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import DirectLabelColormap

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.gui.heat import scale_per_slide
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.result import Result, Score

RECORD, OWNER, ROLE = "msdamil", "msdamil_slide", "msdamil_role"
MASK, ATTENTION = "tumor/stroma", "attention"
MASK_COLOURS = {TUMOR: "#e6382e", STROMA: "#1fa88a", OTHER: "#f2c230"}
MASK_NAMES = {TUMOR: "tumor", STROMA: "stroma", OTHER: "other tissue"}


@dataclass(eq=False)
class Record:
    """What a slide's layer knows: its row of a cohort, its latest result, and where that is saved."""

    slide: Slide
    case: Case | None = None
    result: Result | None = None
    folder: Path | None = None

    def __deepcopy__(self, memo: object) -> "Record":
        return self  # napari copies a duplicated layer's metadata, and an open file cannot be copied


def record_of(layer: Layer) -> Record | None:
    return layer.metadata.get(RECORD)


def slide_of(layer: Layer) -> Slide | None:
    return record.slide if (record := record_of(layer)) else None


def slide_layer(viewer: Viewer, slide: Slide) -> Image | None:
    """Return the layer that shows this slide's file, if there is one."""
    return next((layer for layer in layers_of(viewer, slide) if record_of(layer)), None)


def layers_of(viewer: Viewer, slide: Slide) -> list[Layer]:
    """Return the slide's own layer and those of its maps."""
    owner = _owner(slide)
    return [layer for layer in viewer.layers if layer.metadata.get(OWNER) == owner]


def slide_layer_data(slide: Slide) -> tuple[Any, dict[str, Any], str]:
    """Return a slide as napari's layer data tuple."""
    levels = slide.levels
    options = {"name": slide.path.stem, "rgb": True, "multiscale": len(levels) > 1, "cache": False}
    options |= {"contrast_limits": (0, 255), "interpolation2d": "linear"}
    options["metadata"] = {RECORD: Record(slide), OWNER: _owner(slide)}
    return levels if len(levels) > 1 else levels[0], options | _slide_place(slide), "image"


def add_slide(viewer: Viewer, slide: Slide) -> Image:
    """Return the slide's layer. One is added if the file is not open, or else takes on the slide's µm/px."""
    layer = slide_layer(viewer, slide)
    if layer is None:
        layer = viewer.add_layer(Layer.create(*slide_layer_data(slide)))
    elif slide.spacing and slide.spacing != layer.metadata[RECORD].slide.spacing:
        for stale in layers_of(viewer, slide):
            if ROLE in stale.metadata:
                viewer.layers.remove(stale)
        layer.metadata[RECORD] = Record(slide, layer.metadata[RECORD].case)
        for name, value in _slide_place(slide).items():
            setattr(layer, name, value)
        layer.events.units()  # slide choosers listen to this, and napari is silent if the unit is the same
        viewer.fit_to_view(layers=[layer])
    show_scale_bar(viewer)
    return layer


def show_scale_bar(viewer: Viewer) -> None:
    viewer.canvas.overlays.scale_bar.visible = True


def bring_forward(viewer: Viewer, slide: Slide) -> Image:
    """Show this slide alone, since all slides share one corner, and return its layer."""
    own, owner = add_slide(viewer, slide), _owner(slide)
    others = [each for each in viewer.layers if each.visible and each.metadata.get(OWNER, owner) != owner]
    for layer in others:
        layer.visible = False
    if others or not own.visible:
        own.visible = True
        viewer.fit_to_view(layers=[own])
    return own


def map_layer(found: Map, slide: Slide, role: str, **options: Any) -> Layer:
    """Return an Image layer of a float map, or a Labels layer of any other. `options` go to napari."""
    place = _place((found.cell, found.cell), found.origin)
    place |= {"name": f"{role} · {slide.path.stem}", "metadata": {OWNER: _owner(slide), ROLE: role}}
    if found.values.dtype.kind != "f":
        return Labels(found.values.astype(np.uint8, copy=False), **place | options)
    # NaN is transparent only with nearest interpolation and translucent blending.
    look = {"colormap": "turbo", "contrast_limits": (0, 1), "opacity": 0.5, "rgb": False}
    look |= {"interpolation2d": "nearest", "blending": "translucent"}
    layer = Image(found.values, **place | look | options)
    layer.colorbar.visible = True
    return layer


def find_map(viewer: Viewer, slide: Slide, role: str) -> Layer | None:
    return next((layer for layer in layers_of(viewer, slide) if layer.metadata.get(ROLE) == role), None)


def show_map(viewer: Viewer, found: Map, slide: Slide, role: str, **options: Any) -> Layer:
    """Add a map's layer, or put the map in the slide's layer of that role, which keeps its looks."""
    layer = find_map(viewer, slide, role)
    if layer is None:
        return viewer.add_layer(map_layer(found, slide, role, **options))
    for name, value in _place((found.cell, found.cell), found.origin).items():
        if name != "units" and tuple(getattr(layer, name)) != value:
            setattr(layer, name, value)
    layer.data = found.values.astype(layer.data.dtype, copy=False)
    return layer


def mask_colormap() -> DirectLabelColormap:
    return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent"} | MASK_COLOURS)


def show_mask(viewer: Viewer, mask: Map, slide: Slide) -> Labels:
    layer = show_map(viewer, mask, slide, MASK, colormap=mask_colormap(), opacity=0.4)
    layer.editable = False
    return layer


def attention_role(scale: float, member: str = "") -> str:
    return f"{ATTENTION} {scale:g} µm/px" + (f" ({member})" if member else "")


def scores_of(result: Result) -> dict[str, Score]:
    """Return each member's score by its view, if there are several, and the model's own under ""."""
    return (result.members if len(result.members) > 1 else {}) | {"": result}


def heatmaps_of(result: Result, rescale: Callable = scale_per_slide) -> dict[str, Map]:
    """Return every heatmap of a result by its role, scaled to 0..1."""
    return {
        attention_role(scale, member): found
        for member, score in scores_of(result).items()
        for scale, found in rescale(score.attention).items()
    }


def show_heatmaps(viewer: Viewer, heatmaps: dict[str, Map], slide: Slide, visible: str | None = None) -> None:
    """Make these the slide's only heatmaps. Layers are reused, since napari is slow to add or remove one."""
    roles = ((layer, layer.metadata.get(ROLE, "")) for layer in layers_of(viewer, slide))
    if stale := [layer for layer, role in roles if role.startswith(ATTENTION) and role not in heatmaps]:
        with viewer.layers.batched_update():
            for layer in stale:
                viewer.layers.remove(layer)
    for role, found in heatmaps.items():
        show_map(viewer, found, slide, role, visible=role == visible).visible = role == visible
    if visible:
        viewer.layers.selection.active = find_map(viewer, slide, visible)  # for the opacity slider


def show_result(viewer: Viewer, result: Result, slide: Slide, folder: Path | None = None) -> None:
    """Show a result in place of any other, at its most attended scale. `folder` is where it is saved."""
    base = viewer.layers.selection.active = bring_forward(viewer, slide)
    base.metadata[RECORD].result, base.metadata[RECORD].folder = result, folder
    if result.mask is not None:
        show_mask(viewer, result.mask, slide).visible = not result.attention
    shares = result.shares
    visible = attention_role(max(shares, key=shares.__getitem__)) if shares else None
    show_heatmaps(viewer, heatmaps_of(result), slide, visible)
    base.events.metadata()


def _owner(slide: Slide) -> str:
    return str(slide.path.resolve())


def _slide_place(slide: Slide) -> dict[str, Any]:
    return _place(slide.spacing, (0, 0)) if slide.spacing else {"translate": (0.5, 0.5)}


def _place(cell: tuple[float, float], origin: tuple[float, float]) -> dict[str, Any]:
    """napari puts the middle of the first cell at `translate`."""
    translate = origin[0] + cell[0] / 2, origin[1] + cell[1] / 2
    return {"scale": cell, "translate": translate, "units": ("µm", "µm")}
