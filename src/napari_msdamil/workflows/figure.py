"""A figure of one result."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_msdamil.cohort.names import find_class
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, refuse_existing
from napari_msdamil.core.maps import Box
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.exports.drawing.overlay import FINE, LOOKS, Style
from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.sections import SectionPane
from napari_msdamil.exports.drawing.views import (
    ATTENTION,
    CONTRIBUTION,
    EVIDENCE,
    MASK,
    NOTHING,
    View,
    main_kinds,
    views_of,
)
from napari_msdamil.exports.drawing.window import scored_box
from napari_msdamil.exports.figure import check_suffix, save_figure
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.results.alignment import aligned_sections, load_alignment
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result, is_result, load_result, results_in

if TYPE_CHECKING:
    from napari_msdamil.storage.models.model import Model

PARTS = ("slide", ATTENTION, CONTRIBUTION, EVIDENCE, "mask", "ihc")
INTERPOLATED = "The slide's features came from the cache, so its maps are interpolated. --model refines them."


def figure(
    result: Result | PathLike,
    out: PathLike,
    *,
    show: Sequence[str] | None = None,
    name: str | None = None,
    box: Box | None = None,
    look: str = FINE,
    opacity: int = Style.opacity,
    own_range: bool = False,
    model: "Model | None" = None,
    slide: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Write a result's maps over its tissue, side by side.

    Args:
        result: One slide's result, or its folder.
        out: The file, whose ending chooses PNG, PDF, SVG or TIFF.
        show: Some of slide, attention, contribution, evidence, mask and ihc; by default all there are.
        name: The class of the contributions and evidence, by default the same as on screen.
        box: Top, left, bottom and right in µm; by default all the tissue that was scored.
        look: fine, patches or paper.
        opacity: How much the strongest values hide the tissue, in percent.
        own_range: Stretch each map's colours over its own values.
        model: The result's model. It refines maps that are only interpolated.
        slide: Where the slide is now, if it has moved.
        overwrite: Replace the file.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    check_suffix(out)
    refuse_existing(out, overwrite=overwrite)
    if look not in LOOKS or not 0 <= opacity <= 100:
        raise InputError(f"The look must be one of {', '.join(LOOKS)}, and the opacity from 0 to 100.")
    result, folder = (result, None) if isinstance(result, Result) else _stored(Path(result))
    opened = result.open_slide(slide)
    box = scored_box(opened, result) if box is None else _on_slide(box, opened)
    views = _views(result, name and find_class(name, list(result.probabilities)))
    sections = _sections(folder, opened, progress) if folder and (show is None or "ihc" in show) else []
    has = [part for part in PARTS if views.get(part, sections if part == "ihc" else None)]
    if show is not None and (not show or set(show) - set(has)):
        raise InputError(f"This result can show {', '.join(has)}, but not {', '.join(show) or 'nothing'}.")
    if look == FINE and model:
        from napari_msdamil.workflows.predict.explain import with_detail

        result = with_detail(model, opened, result, box, progress=progress)
    elif look == FINE and result.lacks_detail(box):
        progress.emit(Note(INTERPOLATED))
    style = Style(look=look, opacity=opacity, own_range=own_range)
    chosen = [part for part in has if show is None or part in show]
    panes = [Pane.of(result, view, style) for part in chosen for view in views.get(part, ())]
    save_figure(out, opened, [*panes, *sections], box)


def _stored(path: Path) -> tuple[Result, Path]:
    """A folder of results knows where a slide has moved to."""
    folders = [path] if is_result(path) else results_in(path)
    if len(folders) != 1:
        raise InputError(f"{path} holds {len(folders)} results. Name one slide's, which ends in .zarr.")
    folder = folders[0].resolve()
    results = ResultsFolder(folder.parent)
    case = next((each for each in results.cohort.cases if results.path_of(each) == folder), None)
    return results.load(case) if case else load_result(folder), folder


def _on_slide(box: Box, slide: Slide) -> Box:
    corners = np.reshape(box, (2, 2)).clip(0, np.multiply(slide.shape, slide.spacing or 1.0))
    if not (corners[1] - corners[0] >= 1).all():
        raise InputError(f"{slide.path}: the box (top, left, bottom, right in µm) holds none of the slide.")
    top, left, bottom, right = corners.ravel()
    return top, left, bottom, right


def _views(result: Result, name: str | None) -> dict[str, list[View]]:
    views = {kind.kind: views_of(result, kind) for kind in main_kinds(result, name or "")}
    return views | {"slide": [View(NOTHING)], "mask": [View(MASK)] if result.mask else []}


def _sections(folder: Path, slide: Slide, progress: Progress) -> list[Pane]:
    panes: list[Pane] = []
    for marker, path in aligned_sections(folder).items():
        if not path.exists():
            progress.emit(Note(f"The section {path} is missing, so {marker} is left out."))
        elif warp := load_alignment(folder, slide, ihc := open_slide(path)):
            panes.append(SectionPane(marker, section=Aligned(slide, ihc, warp)))
    return panes
