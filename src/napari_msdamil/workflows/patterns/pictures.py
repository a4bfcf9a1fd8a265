"""Pictures of patterns: their patches at every scale, and their share of each slide."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.folders import has_slide
from napari_msdamil.evaluation.report.drawing import COLOURS, saved
from napari_msdamil.workflows.patterns.find import Patterns
from napari_msdamil.workflows.patterns.index import Example

MOST_SITES = 12
LONGEST_NAME = 14


def shown_scales(scales: Sequence[float]) -> list[float]:
    """Return the finest and the coarsest."""
    return sorted({min(scales), max(scales)})


def patch_pictures(
    examples: Sequence[Example], scales: Sequence[float], size: int, progress: Progress
) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Yield each example's index, and `size` px of RGB around it at each scale. Absent slides give none."""
    for _, run in groupby(enumerate(examples), lambda each: each[1].slide):
        own = list(run)
        progress.advance(len(own))
        case = own[0][1].case
        if has_slide(case) and np.isfinite(own[0][1].position).all():
            with suppress(SlideError):
                slide = case.open_slide()
                for at, example in own:
                    y, x = example.position
                    sides = [example.side * scale / min(scales) for scale in shown_scales(scales)]
                    yield (
                        at,
                        [
                            slide.picture((y - each / 2, x - each / 2), (size, size), each / size)
                            for each in sides
                        ],
                    )


def share_plot(patterns: Patterns, shares: np.ndarray, size: tuple[float, float], dpi: float) -> bytes:
    """Return a PNG of each slide's share of some tissue, by label and by site. `size` is in inches."""
    from matplotlib.figure import Figure

    labels = np.array([label or "no label" for label in patterns.labels])
    colours = np.array(COLOURS)[np.unique(labels, return_inverse=True)[1] % len(COLOURS)]
    groups = {"Label": labels}
    if len(set(sites := [each.case.site or "no site" for each in patterns.cohort.scans])) > 1:
        names, counts = np.unique(sites, return_counts=True)
        largest = names[np.argsort(-counts, kind="stable")[:MOST_SITES]]
        groups["Site"] = np.where(np.isin(sites, largest), sites, "others")
    figure = Figure(figsize=size, dpi=dpi)
    widths = [len(set(each)) + 1 for each in groups.values()]
    spacing = {
        "left": 0.62 / size[0],
        "right": 0.99,
        "bottom": 0.45 / size[1],
        "top": 1 - 0.22 / size[1],
        "wspace": 0.06,
    }
    panels = figure.subplots(
        1, len(groups), sharey=True, squeeze=False, width_ratios=widths, gridspec_kw=spacing
    )[0]
    jitter = np.random.default_rng(0).uniform(-0.28, 0.28, len(shares))
    for panel, (title, values) in zip(panels, groups.items(), strict=True):
        names, place = np.unique(values, return_inverse=True)
        at = np.arange(len(names))
        panel.scatter(place + jitter, 100 * shares, 9, colours, alpha=0.6, linewidths=0)
        panel.hlines(100 * np.bincount(place, shares) / np.bincount(place), at - 0.38, at + 0.38, "black")
        texts = [name[:LONGEST_NAME] for name in names]
        is_crowded = sum(map(len, texts)) > 11 * size[0] * (len(names) + 1) / sum(widths)
        panel.set_xticks(at, texts, fontsize=8, rotation=40 * is_crowded, parse_math=False)
        panel.set_title(title, fontsize=9, pad=3)
        panel.tick_params("y", labelsize=8)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("% of a slide", fontsize=8)
    return saved(figure, "png")
