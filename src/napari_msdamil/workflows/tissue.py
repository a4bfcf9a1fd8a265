"""Looking at a slide's tissue mask, and correcting it."""

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.slide import Slide, as_slide, open_slide
from napari_msdamil.storage.cases.study import cases_in
from napari_msdamil.tissues.detection import CELL, blank_cells
from napari_msdamil.tissues.mask import cached_tissue
from napari_msdamil.tissues.regions import read_regions


def tissue(slide: Slide | PathLike, *, mpp: float | None = None) -> Map:
    """Return the boolean map, in cells of 8 µm, of the tissue that all analysis uses."""
    return cached_tissue(as_slide(slide, mpp))


def correct_tissue(
    slide: Slide | PathLike,
    mask: Map | PathLike,
    *,
    mpp: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """From now on take the cells of `mask` that are not 0 as the tissue of this slide and of its copies.

    `mask` may be the path of an image of the whole slide, or of a GeoJSON file. The correction of a slide
    that a study opened is kept in the study, and that of any other in your data folder.
    """
    opened = as_slide(slide, mpp)
    if not overwrite and opened.correction.exists:
        raise InputError(
            f"{opened.path} already has a corrected tissue mask. To replace it, pass --overwrite."
        )
    mask = mask if isinstance(mask, Map) else read_regions(mask, opened, progress)
    opened.correction.save(mask.resample(blank_cells(opened, CELL, bool)).values > 0)


def reset_tissue(slide: Slide | PathLike) -> None:
    """Delete the slide's corrected mask, so that the tissue as it was found counts again."""
    as_slide(slide).correction.reset()


def in_study(slide: Slide, study: PathLike, mpp: float | None = None) -> Slide:
    """Return the slide with the µm/px and the tissue that a study, or a folder of results, has for it."""
    cohort = cases_in(study)
    cohort.migrate()
    if (case := cohort.case_of(slide)) is None:
        raise InputError(f"{slide.path} is not among the slides of {study}.")
    return open_slide(slide.path, mpp or case.mpp, corrections=cohort.corrections)
