"""A picture of a slide beside its attention at each scale."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from napari_msdamil.core.files import atomic_file
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result


def save_picture(slide: Slide, result: Result, path: Path) -> None:
    height, width = slide.extent
    pixels = slide.thumbnail(1000)[0]
    low = min(np.nanmin(attention.values) for attention in result.attention.values())
    high = max(np.nanmax(attention.values) for attention in result.attention.values())
    style = {"cmap": "turbo", "vmin": low, "vmax": high, "alpha": 0.5, "interpolation": "nearest"}
    panels = 1 + len(result.attention)
    figure = Figure(figsize=(5 * panels, 5 * height / width + 0.6), layout="constrained")
    axes = figure.subplots(1, panels)
    for panel in axes:
        panel.imshow(pixels, extent=(0, width, height, 0))
        panel.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    axes[0].set_title(f"Synthetic H&E: {result.prediction}, p = {max(result.probabilities.values()):.3f}")
    for panel, (scale, attention) in zip(axes[1:], result.attention.items(), strict=True):
        top, left = attention.origin
        bottom, right = attention.origin + np.multiply(attention.values.shape, attention.cell)
        heat = panel.imshow(attention.values, extent=(left, right, bottom, top), **style)
        panel.set_title(f"Attention at {scale:g} µm/px: {result.shares[scale]:.0%} of all")
    figure.colorbar(heat, ax=axes, label="attention logit", shrink=0.8)
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=100)
