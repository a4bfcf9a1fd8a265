"""One case on one printed page: a single HTML file that needs no network and runs no script.

Its pictures come from the slide's pyramid alone, so never from its label or macro image.
"""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import write_file
from napari_msdamil.core.pages import page
from napari_msdamil.evaluation.metrics.summary import corrected_text, main_figure, whom
from napari_msdamil.exports.drawing.overlay import Overlay, Style
from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View, main_kinds
from napari_msdamil.exports.drawing.window import Window, scale_bar, scored_box
from napari_msdamil.exports.hot_spots import HotSpot
from napari_msdamil.exports.wording import headline, percent, warnings_of
from napari_msdamil.segmentation.measures import Measures
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.spots import magnification, spot_views
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.result import Result

LONGEST = 900
SPOTS = 6
SCALES = 3


def write_report(
    path: Path,
    slide: Slide,
    result: Result,
    spots: Sequence[HotSpot],
    entry: Entry,
    measures: Measures | None,
) -> None:
    scales = dict(sorted(result.attention.items())[:SCALES])
    window = Window.over(scored_box(slide, result), LONGEST)
    tissue = window.read(slide)
    text = page(
        "exports/case_report.html",
        percent=percent,
        magnification=magnification,
        stops=_stops,
        name=Path(result.slide).name,
        result=result,
        case=entry.case,
        entry=entry,
        ihc=entry.ihc,
        today=date.today(),
        extent=slide.extent,
        warnings=warnings_of(result),
        answer=headline(result) if result.probabilities else "None",
        held_out=_held_out(result),
        areas=measures,
        window=window,
        bar=scale_bar(window.shape[1] * window.step, slide),
        panes=[(pane, pane.pixels(slide, window, tissue)) for pane in _panes(result)],
        scales=[*map(magnification, scales)],
        spots=[(spot, spot_views(slide, spot.place, scales)) for spot in spots[:SPOTS]],
    )
    write_file(path, text)


def _held_out(result: Result) -> str:
    if not (figures := result.held_out):
        return "The model's held-out figures are not known."
    try:
        text = f"The model has {main_figure(figures)} on {whom(figures)}."
        return f"{text} {corrected_text(figures['corrected'])}" if figures.get("corrected") else text
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"The model's figures in the result of {result.slide} are damaged.") from error


def _panes(result: Result) -> list[Pane]:
    maps = [View(each.kind, each.name, result.main_scale) for each in main_kinds(result)[:2]]
    views = [View(NOTHING), *maps, *([View(MASK)] if result.mask else [])]
    return [Pane.of(result, view, Style()) for view in views]


def _stops(overlay: Overlay) -> str:
    return ", ".join(f"#{bytes(each).hex()}" for each in overlay.ramp[::15])
