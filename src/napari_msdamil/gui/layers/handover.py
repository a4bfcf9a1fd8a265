"""Going from slide to slide in the same layers, since napari is slow to add or remove one."""

import numpy as np
from napari import Viewer

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.regions import PROBE, outline_width
from napari_msdamil.gui.layers.results import BLANK
from napari_msdamil.gui.layers.slides import MASK, OVERLAY, OWNER, ROLE, STALE, VIEW
from napari_msdamil.slides.slide import Slide


def hand_over(viewer: Viewer, old: Slide, new: Slide) -> None:
    """Close `old`, and give those of its layers that every case needs, emptied, to `new`."""
    base = layers.slide_layer(viewer, old)
    own = layers.layers_of(viewer, old)
    if base is None or layers.layers_of(viewer, new) or not (base.multiscale and old.spacing and new.spacing):
        layers.remove_layers(viewer, own)
        return
    maps = [each for each in own if VIEW in each.metadata or each.metadata.get(ROLE) in (MASK, PROBE)]
    layers.remove_layers(viewer, [each for each in own if each not in (base, *maps)])
    options = layers.slide_layer_data(new)[1]
    for layer in maps:
        role = layer.metadata[ROLE]
        if role == PROBE:
            layer.data = []
            layer.name = layers.layer_name(new, role)
            layer.metadata[OWNER] = options["metadata"][OWNER]
            layer.current_edge_width = outline_width(new)
        else:
            layers.put_map(layer, Map(np.zeros((1, 1)), 1.0) if role == MASK else BLANK, new, role)
            layer.metadata[STALE] = True
            layer.metadata.pop(OVERLAY, None)
    base.visible = False  # or napari would read the new slide through the old one's window, at each step
    base.data = new.levels
    for name in ("scale", "translate", "metadata", "name"):
        setattr(base, name, options[name])
    base.corner_pixels = np.array([(0, 0), np.subtract(new.levels[-1].shape[:2], 1)])
    base.visible = True
    viewer.fit_to_view(layers=[base])
