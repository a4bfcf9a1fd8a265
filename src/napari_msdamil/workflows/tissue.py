"""Looking at a slide's tissue mask, and correcting it."""

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.segmentation.imported import read_tissue
from napari_msdamil.slides.corrections import correction_path, is_corrected, save_correction
from napari_msdamil.slides.slide import Slide, as_slide
from napari_msdamil.tissues.detection import CELL, blank_cells
from napari_msdamil.tissues.mask import cached_tissue


def tissue(slide: Slide | PathLike, *, mpp: float | None = None) -> Map:
    """Return the boolean map, in cells of 8 µm, of the tissue that all analysis uses."""
    return cached_tissue(as_slide(slide, mpp))


def correct_tissue(
    slide: Slide | PathLike, mask: Map | PathLike, *, mpp: float | None = None, overwrite: bool = False
) -> None:
    """From now on take the cells of `mask` that are not 0 as the tissue of this slide and of its copies.

    `mask` may be the path of an image of the whole slide, or of a GeoJSON file.
    """
    opened = as_slide(slide, mpp)
    if not overwrite and is_corrected(opened.fingerprint):
        raise InputError(
            f"{opened.path} already has a corrected tissue mask. To replace it, pass --overwrite."
        )
    mask = mask if isinstance(mask, Map) else read_tissue(mask, opened)
    save_correction(opened.fingerprint, mask.resample(blank_cells(opened, CELL, bool)).values > 0)


def reset_tissue(slide: Slide | PathLike) -> None:
    """Delete the slide's corrected mask, so that the tissue as it was found counts again."""
    correction_path(as_slide(slide).fingerprint).unlink(missing_ok=True)
