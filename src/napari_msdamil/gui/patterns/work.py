"""What the Patterns tab runs in its workers. The workflows, and torch with them, are imported there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.gui.predict.work import load
from napari_msdamil.gui.review.work import hardware
from napari_msdamil.gui.train.work import MOST_FAILURES
from napari_msdamil.storage.patterns import keep_rule
from napari_msdamil.storage.study import Study

if TYPE_CHECKING:
    from napari_msdamil.workflows.patterns.find import Patterns
    from napari_msdamil.workflows.patterns.index import Example
    from napari_msdamil.workflows.patterns.selection import Selection
    from napari_msdamil.workflows.patterns.similar import Matches
    from napari_msdamil.workflows.patterns.slide import SlidePatterns

TILE = 84
PLOT_HEIGHT = 2 * TILE + 18
DPI = 80


@dataclass(frozen=True)
class Place:
    """A square of `side` µm around (y, x) on a case's slide. A click has no side."""

    case: Case
    centre: tuple[float, float]
    side: float = 0.0


@dataclass(frozen=True)
class Picture:
    """The scales of one example, above each other, for a page's strip number `strip`."""

    strip: int
    example: "Example"
    pixels: np.ndarray


@dataclass(frozen=True)
class Plot:
    strip: int
    png: bytes


def find(
    library: Study, name: str, cases: list[Case], importing: dict[str, Any], progress: Progress
) -> "Patterns":
    model = load(library.model_folder(name), library.encoder_of(name), importing, progress)
    from napari_msdamil.workflows.patterns.find import patterns

    found = patterns(model, cases, device=hardware().get("device", "auto"), progress=progress)
    found.share_with(library)
    return found


def read_slide(patterns: "Patterns", case: Case, progress: Progress) -> "SlidePatterns":
    from napari_msdamil.workflows.patterns.slide import on_slide

    return on_slide(patterns, case, progress)


def similar(patterns: "Patterns", place: Place, progress: Progress) -> "Matches":
    """A hot spot stands for the finest patch in it that moved the answer most."""
    from napari_msdamil.workflows.patterns.similar import similar_to
    from napari_msdamil.workflows.survey import open_source

    cohort = patterns.cohort
    centre = (
        read_slide(patterns, place.case, progress).strongest(place.centre, place.side)
        if place.side
        else place.centre
    )
    return similar_to(cohort, place.case, open_source(place.case, cohort.tools.settings), centre, progress)


def draw(
    patterns: "Patterns",
    strips: Sequence[Sequence["Example"]],
    shares: Sequence[np.ndarray],
    density: float,
    progress: Progress,
) -> None:
    """Emit each strip's `Picture`s and, as far as there are `shares`, its `Plot`."""
    from napari_msdamil.workflows.patterns.pictures import patch_pictures, share_plot

    has_sites = len({each.case.site for each in patterns.cohort.scans}) > 1
    size = (380 if has_sites else 190) / DPI, PLOT_HEIGHT / DPI
    for strip, examples in enumerate(strips):
        for example, views in patch_pictures(
            examples, patterns.scales, round(TILE * density), progress.quiet()
        ):
            gap = np.full((2, views[0].shape[1], 3), 255, np.uint8)
            progress.emit(
                Picture(strip, example, np.vstack([part for each in views for part in (gap, each)][1:]))
            )
        if strip < len(shares):
            progress.emit(Plot(strip, share_plot(patterns, shares[strip], size, DPI * density)))


def retrain(
    library: Study,
    name: str,
    selection: "Selection",
    title: str,
    importing: dict[str, Any],
    progress: Progress,
) -> tuple[str, str]:
    """Train the same model without the tissue. Returns its name, and why any slides were left out.

    The study keeps the rule only once a model could be trained with it.
    """
    from napari_msdamil.storage.models.model import settings_of
    from napari_msdamil.workflows.train.model import train

    library.require_writable()
    settings = settings_of(library.model_folder(name), library.encoder_of(name))
    options = hardware() | (importing if is_imported(settings.encoder) else {})
    rule = selection.rule
    settings = replace(settings, ignore=(*(settings.ignore or ()), rule), **options)
    model = train(selection.index.cases, settings, progress=progress)
    added = library.add_model(model, f"{name} without {title}")
    keep_rule(library, rule, title)
    return added, "\n".join(model.failures[:MOST_FAILURES])


def save(patterns: "Patterns", folder: Path, progress: Progress) -> Path:
    from napari_msdamil.workflows.patterns.report import save_patterns

    return save_patterns(patterns, folder, progress=progress)
