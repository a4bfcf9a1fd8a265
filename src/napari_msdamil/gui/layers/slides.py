"""Slides and maps as layers.

World coordinates are (y, x) µm from the slide's corner, as in a `Map`; pixels where µm/px is unknown.
"""

from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import DirectLabelColormap

from napari_msdamil.core.maps import Box, Map
from napari_msdamil.exports.colours import MASK_COLOURS, MASK_OPACITY
from napari_msdamil.exports.drawing.views import MASK
from napari_msdamil.slides.slide import Slide

# Keys of `layer.metadata`. They say what a layer shows; all else is in the `Session`.
SLIDE, CASE, OWNER, ROLE = "msdamil", "msdamil_case", "msdamil_slide", "msdamil_role"
VIEW, OVERLAY, STYLE, STALE = "msdamil_view", "msdamil_overlay", "msdamil_style", "msdamil_stale"
PAINTING_TOOLS = ("polygon", "brush_stroke")


class OnScreen:
    """Follows the camera, so that a worker can ask for the (top, left, bottom, right) that is on screen.

    While linked panes cover the canvas, `in_panes` is what each of them shows.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self.in_panes: Box | None = None
        viewer.scene.camera.events.connect(self.follow)
        self.follow()

    def box(self) -> Box:
        return self.in_panes or self._box

    def follow(self) -> None:
        camera = self._viewer.scene.camera
        y, x = camera.center[-2:]
        height, width = np.divide(self._viewer.canvas.size, camera.zoom)
        self._box = (y - height / 2, x - width / 2, y + height / 2, x + width / 2)


def slide_of(layer: Layer) -> Slide | None:
    return layer.metadata.get(SLIDE)


def slide_layer(viewer: Viewer, slide: Slide) -> Image | None:
    """Return the layer that shows this slide's file, if there is one."""
    return next((layer for layer in layers_of(viewer, slide) if slide_of(layer)), None)


def layers_of(viewer: Viewer, slide: Slide) -> list[Layer]:
    """Return the slide's own layer and those of its maps."""
    owner = _owner(slide)
    return [layer for layer in viewer.layers if layer.metadata.get(OWNER) == owner]


def slide_layer_data(slide: Slide) -> tuple[Any, dict[str, Any], str]:
    """Return a slide as napari's layer data tuple."""
    levels = slide.levels
    options = {"name": slide.path.stem, "rgb": True, "multiscale": len(levels) > 1, "cache": False}
    options |= {"contrast_limits": (0, 255), "interpolation2d": "linear"}
    options["metadata"] = {SLIDE: slide, OWNER: _owner(slide)}
    return levels if len(levels) > 1 else levels[0], options | _slide_place(slide), "image"


def add_slide(viewer: Viewer, slide: Slide) -> Image:
    """Return the slide's layer. One is added if the file is not open, or else takes on the slide's µm/px."""
    layer = slide_layer(viewer, slide)
    if layer is None:
        # Multiscale even with one level, so that the layer can take any other slide later.
        options = slide_layer_data(slide)[1] | {"multiscale": True}
        layer = viewer.add_layer(Image(slide.levels, **options))
    elif slide.spacing != layer.metadata[SLIDE].spacing:
        remove_layers(viewer, [each for each in layers_of(viewer, slide) if ROLE in each.metadata])
        for name, value in _slide_place(slide).items():
            setattr(layer, name, value)
        viewer.fit_to_view(layers=[layer])
    layer.metadata[SLIDE] = slide
    show_scale_bar(viewer)
    return layer


def show_scale_bar(viewer: Viewer) -> None:
    viewer.canvas.overlays.scale_bar.visible = True


def map_layer(overlay: Map, slide: Slide, role: str, **options: Any) -> Layer:
    """Return an Image layer of a float map, or a Labels layer of any other. `options` go to napari."""
    place = placed(overlay, slide, role)
    if overlay.values.dtype.kind != "f":
        return Labels(overlay.values.astype(np.uint8, copy=False), **place | options)
    # NaN is transparent only with nearest interpolation and translucent blending.
    clear = {"rgb": False, "interpolation2d": "nearest", "blending": "translucent"}
    return Image(overlay.values, **place | {"contrast_limits": (0, 1)} | clear | options)


def placed(overlay: Map, slide: Slide, role: str) -> dict[str, Any]:
    """Return the options that name a map's layer and lay it on its slide."""
    named = {"name": layer_name(slide, role), "metadata": {OWNER: _owner(slide), ROLE: role}}
    return named | _place((overlay.cell, overlay.cell), overlay.origin)


def map_of(layer: Layer) -> Map:
    """The reverse of `map_layer`."""
    y, x = layer.translate - layer.scale / 2
    return Map(layer.data, float(layer.scale[0]), (float(y), float(x)))


def find_map(viewer: Viewer, slide: Slide, role: str) -> Layer | None:
    return next((layer for layer in layers_of(viewer, slide) if layer.metadata.get(ROLE) == role), None)


def show_map(viewer: Viewer, overlay: Map, slide: Slide, role: str, **options: Any) -> Layer:
    """Add a map's layer, or put the map in the slide's layer of that role, which keeps its looks."""
    layer = find_map(viewer, slide, role)
    if layer is None:
        return viewer.add_layer(map_layer(overlay, slide, role, **options))
    put_map(layer, overlay, slide, role)
    return layer


def put_map(layer: Layer, overlay: Map, slide: Slide, role: str) -> None:
    """Make a layer that of this map, whatever it showed before."""
    if (layer.metadata[OWNER], layer.metadata[ROLE]) != (_owner(slide), role):
        layer.name = layer_name(slide, role)
    layer.metadata.update({OWNER: _owner(slide), ROLE: role, STALE: False})
    for name, value in _place((overlay.cell, overlay.cell), overlay.origin).items():
        if name != "units" and tuple(getattr(layer, name)) != value:
            setattr(layer, name, value)
    if VIEW not in layer.metadata or layer.data is not overlay.values:  # a mask may have changed in place
        layer.data = overlay.values.astype(layer.data.dtype, copy=False)


def mask_colormap() -> DirectLabelColormap:
    return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent"} | MASK_COLOURS)


def show_mask(viewer: Viewer, mask: Map, slide: Slide) -> Labels:
    if (layer := find_map(viewer, slide, MASK)) is None:
        layer = map_layer(mask, slide, MASK, colormap=mask_colormap(), opacity=MASK_OPACITY)
        for name, tool in getattr(layer, "_overlays", {}).items():  # building them doubles the wait
            tool.visible &= name not in PAINTING_TOOLS
        viewer.add_layer(layer)
    else:
        put_map(layer, mask, slide, MASK)
    layer.editable = False
    return layer


def remove_layers(viewer: Viewer, layers: list[Layer]) -> None:
    if layers:
        with viewer.layers.batched_update():
            for layer in layers:
                viewer.layers.remove(layer)


def layer_name(slide: Slide, role: str) -> str:
    return f"{role} · {slide.path.stem}"


def _owner(slide: Slide) -> str:
    return str(slide.path.resolve())


def _slide_place(slide: Slide) -> dict[str, Any]:
    return _place(slide.spacing, (0, 0)) if slide.spacing else {"scale": (1, 1), "translate": (0.5, 0.5)}


def _place(cell: tuple[float, float], origin: tuple[float, float]) -> dict[str, Any]:
    """napari puts the middle of the first cell at `translate`."""
    translate = origin[0] + cell[0] / 2, origin[1] + cell[1] / 2
    return {"scale": cell, "translate": translate, "units": ("µm", "µm")}
