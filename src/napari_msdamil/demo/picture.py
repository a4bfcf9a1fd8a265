"""A picture of a slide beside its attention at each scale."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from napari_msdamil.core.files import atomic_file
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result


def save_picture(slide: Slide, result: Result, path: Path) -> None:
    (height, width), pixels = slide.extent, slide.thumbnail(1000)[0]
    low = min(np.nanmin(found.values) for found in result.attention.values())
    high = max(np.nanmax(found.values) for found in result.attention.values())
    panels = 1 + len(result.attention)
    figure = Figure(figsize=(5 * panels, 5 * height / width + 0.6), layout="constrained")
    axes = figure.subplots(1, panels)
    for panel in axes:
        panel.imshow(pixels, extent=(0, width, height, 0))
        panel.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    axes[0].set_title(f"Synthetic H&E: {result.prediction}, p = {max(result.probabilities.values()):.3f}")
    for panel, (scale, found) in zip(axes[1:], result.attention.items(), strict=True):
        (top, left), (rows, columns) = found.origin, found.values.shape
        extent = left, left + columns * found.cell, top + rows * found.cell, top
        heat = panel.imshow(
            found.values, "turbo", vmin=low, vmax=high, alpha=0.5, extent=extent, interpolation="nearest"
        )
        panel.set_title(f"Attention at {scale:g} µm/px: {result.shares[scale]:.0%} of all")
    figure.colorbar(heat, ax=axes, label="attention logit", shrink=0.8)
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=100)
