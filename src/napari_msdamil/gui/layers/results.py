"""A result's heatmaps and mask as layers, of which one is on view."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.colormaps import DirectLabelColormap

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import IGNORED_OPACITY
from napari_msdamil.exports.drawing.overlay import Overlay, heat_overlay, mask_overlay
from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View, views_of
from napari_msdamil.gui.layers.display import Display
from napari_msdamil.gui.layers.slides import (
    OVERLAY,
    ROLE,
    STALE,
    STYLE,
    VIEW,
    find_map,
    layers_of,
    map_layer,
    map_of,
    put_map,
    remove_layers,
    show_map,
    show_mask,
    slide_layer,
)
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result

OUTLINES = "outlines"
"""The role of the layer that outlines the heatmap on view, at cell level."""
IGNORED, PATTERNS = "ignored tissue", "patterns"
BLANK = Map(np.full((1, 1), np.nan, np.float32), 1.0)


def result_layers(result: Result, slide: Slide) -> list[Layer]:
    """Return layers of a result's mask and own heatmaps, as they are drawn by default."""
    made = [map_layer(result.mask, slide, MASK)] if result.mask else []
    display = Display()
    for view in views_of(result):
        overlay = display.drawn(view, result)
        made.append(map_layer(overlay.heat, slide, view.role, **display.layer_options(overlay)))
    return made


def heat_layers(viewer: Viewer, slide: Slide) -> list[Image]:
    return [layer for layer in layers_of(viewer, slide) if VIEW in layer.metadata]


def map_on_view(viewer: Viewer, slide: Slide) -> Layer | None:
    """Return the uppermost heatmap or mask that can be seen, since the layer list can change that too."""
    maps = (
        each for each in layers_of(viewer, slide) if VIEW in each.metadata or each.metadata.get(ROLE) == MASK
    )
    return next((each for each in reversed([*maps]) if each.visible and not each.metadata.get(STALE)), None)


def overlay_on(layer: Layer, display: Display) -> Overlay:
    """Return what a layer shows, with any colours that the user has set in napari's own controls."""
    if VIEW not in layer.metadata:
        return mask_overlay(map_of(layer), display.style)
    colours = np.round(255 * layer.colormap.map(np.arange(256) / 255)).astype(np.uint8)
    low, high = layer.contrast_limits
    overlay = replace(layer.metadata[OVERLAY], colours=colours)
    if np.allclose((low, high), overlay.limits):
        return overlay
    return replace(overlay, limits=(low, high), ends=(f"{low:.2g}", f"{high:.2g}"))


def pane_of(viewer: Viewer, display: Display, result: Result, slide: Slide, view: View) -> Pane:
    """Return a view as it is on screen, or would be."""
    if view.kind == NOTHING:
        return Pane(view.title)
    layer = find_map(viewer, slide, view.role)
    overlay = display.drawn(view, result) if layer is None else overlay_on(layer, display)
    return Pane(overlay.title, view, overlay).ignoring(result.ignored)


def show_heatmaps(
    viewer: Viewer,
    display: Display,
    maps: dict[View, Overlay],
    slide: Slide,
    *visible: View,
    for_now: bool = False,
) -> None:
    """Make these the slide's only heatmaps. Layers are reused, since napari is slow to add or remove one.

    If the maps are only `for_now`, spare layers are hidden and kept for those that follow.
    """
    own = {layer.metadata[VIEW]: layer for layer in heat_layers(viewer, slide)}
    spare = [each for each in heat_layers(viewer, slide) if each not in map(own.get, maps)]
    for view, overlay in maps.items():
        heat = overlay.heat
        style = display.layer_options(overlay)
        if view in own or spare:
            put_map(layer := own[view] if view in own else spare.pop(0), heat, slide, view.role)
        else:
            layer = viewer.add_layer(map_layer(heat, slide, view.role, visible=view in visible, **style))
        for name, value in style.items():  # what the user set in napari's own controls stays
            if value != layer.metadata.get(STYLE, style)[name]:
                setattr(layer, name, value)
        layer.metadata.update({VIEW: view, OVERLAY: overlay, STYLE: style})
        _set_visible(layer, view in visible)
    if not for_now:
        return remove_layers(viewer, spare)
    for layer in spare:
        _set_visible(layer, False)


def make_room(viewer: Viewer, display: Display, slide: Slide, count: int) -> Iterator[None]:
    """Add empty, hidden layers one by one, until the slide has enough for this many heatmaps."""
    blank = heat_overlay({0: BLANK}, View(), display.style, None, rough=True)
    style = display.layer_options(blank)
    while len(own := heat_layers(viewer, slide)) < count and slide_layer(viewer, slide) is not None:
        layer = map_layer(BLANK, slide, View().role, visible=False, **style)
        layer.metadata.update({VIEW: View(scale=-len(own)), OVERLAY: blank, STYLE: style, STALE: True})
        viewer.add_layer(layer)
        yield


def restyle(viewer: Viewer, display: Display, result: Result, slide: Slide) -> None:
    """Draw a result's heatmaps as the window's `Display` says, and leave on view whichever are."""
    views = {layer.metadata[VIEW]: layer.visible for layer in heat_layers(viewer, slide)}
    maps = {view: display.drawn(view, result) for view in views}
    show_heatmaps(viewer, display, maps, slide, *filter(views.get, views))


def redraw(viewer: Viewer, display: Display, result: Result, slide: Slide) -> None:
    """Show the map that the window's `Display` wants.

    Besides a layer for each scale, a single one serves for evidence and for members.
    """
    mask = find_map(viewer, slide, MASK)
    shown = display.view(result, has_mask=mask is not None)
    views = views_of(result)
    others = (shown, *(each.metadata[VIEW] for each in heat_layers(viewer, slide)))
    views += [view for view in others if view not in views and view.is_in(result)][:1]
    show_heatmaps(viewer, display, {view: display.drawn(view, result) for view in views}, slide, shown)
    if mask is not None:
        _set_visible(mask, shown.kind == MASK)
    _select(viewer, slide, mask if shown.kind == MASK else find_map(viewer, slide, shown.role))


def show_result(viewer: Viewer, display: Display, result: Result | None, slide: Slide) -> None:
    """Show a result in place of any other, or take its heatmaps away."""
    if result and result.mask is not None:
        show_mask(viewer, result.mask, slide)
    stale = [
        each for each in layers_of(viewer, slide) if each.metadata.get(STALE) and VIEW not in each.metadata
    ]
    outlines = [each for each in layers_of(viewer, slide) if each.metadata.get(ROLE) == OUTLINES]
    remove_layers(viewer, stale + ([] if result else heat_layers(viewer, slide) + outlines))
    show_ignored(viewer, result.ignored if result else None, slide)
    if result:
        redraw(viewer, display, result, slide)


def show_ignored(viewer: Viewer, ignored: Map | None, slide: Slide) -> None:
    """Darken the tissue that a model leaves out."""
    if ignored is not None:
        colormap = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", 1: "black"})
        show_map(viewer, ignored, slide, IGNORED, colormap=colormap, opacity=IGNORED_OPACITY).editable = False
    elif (layer := find_map(viewer, slide, IGNORED)) is not None:
        remove_layers(viewer, [layer])


def show_only(viewer: Viewer, slide: Slide, role: str) -> None:
    """Put one of a slide's maps on view, if it has a layer. Laid over each other, none could be read."""
    if (shown := find_map(viewer, slide, role)) is not None:
        for layer in (*heat_layers(viewer, slide), find_map(viewer, slide, MASK)):
            if layer is not None:
                _set_visible(layer, layer is shown)
        _select(viewer, slide, shown)


def _select(viewer: Viewer, slide: Slide, layer: Layer | None) -> None:
    """Give napari's controls to the map on view, or else to the slide, but take no tool from the user."""
    active = viewer.layers.selection.active
    layer = slide_layer(viewer, slide) if layer is None else layer
    if active is None or (active != layer and active.mode == "pan_zoom"):
        viewer.layers.selection.active = layer


def _set_visible(layer: Layer, visible: bool) -> None:
    if layer.visible != visible:  # napari rebuilds its scene even if nothing changes
        layer.visible = visible
