"""Pictures of patterns: their patches at every scale, and their share of each slide."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.folders import has_slide
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.evaluation.report.drawing import picture
from napari_msdamil.workflows.patterns.find import Patterns
from napari_msdamil.workflows.patterns.index import Example

MOST_SITES = 12


def patch_pictures(
    examples: Sequence[Example], scales: Sequence[float], size: int, progress: Progress
) -> Iterator[tuple[Example, list[np.ndarray]]]:
    """Yield each example, and `size` px of RGB around it at each scale. Absent slides give none."""
    for _, run in groupby(examples, lambda each: each.slide):
        own = list(run)
        progress.advance(len(own))
        if has_slide(own[0].case) and np.isfinite(own[0].position).all():
            with suppress(SlideError):
                slide = own[0].case.open_slide()
                for example in own:
                    y, x = example.position
                    sides = [example.side * scale / scales[0] for scale in scales]
                    yield (
                        example,
                        [slide.picture((y - s / 2, x - s / 2), (size, size), s / size) for s in sides],
                    )


def share_plot(patterns: Patterns, shares: np.ndarray, size: tuple[float, float], dpi: float) -> bytes:
    """Return a PNG of each slide's share of some tissue, by label and by site. `size` is in inches."""
    labels = np.array([label or "no label" for label in patterns.labels])
    sites = np.array([each.case.site or "no site" for each in patterns.cohort.scans])
    classes = [(name, labels == name) for name in sorted(set(labels))]
    largest = [name for name, _ in Counter(sites).most_common(MOST_SITES)]
    by_site = [(name, sites == name) for name in sorted(largest)] + [("others", ~np.isin(sites, largest))]
    groups = classes + ([each for each in by_site if each[1].any()] if len(largest) > 1 else [])
    percent = 100 * shares
    jitter = np.random.default_rng(0).uniform(-0.28, 0.28, len(shares))
    lines = [Line([len(classes) - 0.5] * 2, [0, percent.max()], "guide")] * (len(largest) > 1)
    for place, (_, rows) in enumerate(groups):
        for colour, (_, own) in enumerate(classes):
            lines.append(Line([*place + jitter[rows & own]], [*percent[rows & own]], "dots", colour=colour))
        lines.append(Line([place - 0.4, place + 0.4], [percent[rows].mean()] * 2, "line", colour=-1))
    title = "By label" + ", and by site" * (len(largest) > 1)
    chart = Chart("", title, "% of a slide", lines, ticks=[name for name, _ in groups])
    return picture([chart], "png", size, dpi)
