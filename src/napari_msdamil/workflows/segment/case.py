"""A case's mask with its areas, as the window, the commands and the exports all have it."""

from contextlib import suppress
from dataclasses import asdict, astuple, replace
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.measures import measure
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.segmentation.teaching import teachers_among
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.masks import TAUGHT_AS, areas_of, mask_inputs, mask_path, study_segmenter
from napari_msdamil.storage.results.result import Result, load_result
from napari_msdamil.tissues.regions import read_regions

IMPORTED = "imported"


def segment_case(
    case: Case, segmenter: Segmenter, study: StudyCases | None, progress: Progress, **options: Any
) -> Result:
    """Return the case's own mask or else the segmenter's, measured. `options` go to `segment`.

    `study` keeps the result if the case and the segmenter are its own, and gives it back until they change.
    """
    keeper = study if study and study.gave(case) else None
    if keeper and areas_of(keeper, case, segmenter):
        with suppress(InputError):  # a damaged one is made again
            return replace(load_result(mask_path(keeper, case)), slide=str(case.slide))
    inputs = mask_inputs(case, segmenter)
    slide = case.open_slide()
    if case.mask:
        mask = read_mask(case.mask, slide, progress)
    else:
        from napari_msdamil.workflows.segment.slide import segment

        mask = segment(slide, segmenter=segmenter, keep=True, progress=progress, **options)
    if not mask.values.any():
        raise SlideError(f"{slide.path}: no tissue was found.")
    areas = measured(mask, case, slide, progress) | {"mask": IMPORTED if case.mask else _name(segmenter)}
    areas["taught"] = None if case.mask else _taught(segmenter, case, slide)
    result = Result.of(slide, mask=mask, own_mask=True, areas=areas, inputs=inputs)
    is_own = keeper and inputs == mask_inputs(keeper.record(case).case, study_segmenter(keeper))
    if keeper and is_own and not keeper.is_read_only:
        result.save(mask_path(keeper, case), overwrite=True)
    return result


def study_mask(study: StudyCases | None, case: Case, progress: Progress, *, make: bool = False) -> Map | None:
    """Return the mask that the study keeps of a case, brought up to date. Only `make` makes a first one."""
    if study and study.gave(case) and (make or mask_path(study, case).exists()):
        return segment_case(case, study_segmenter(study), study, progress).mask
    return None


def measured(mask: Map, case: Case, slide: Slide, progress: Progress | None = None) -> dict[str, Any]:
    """Return a mask's figures by their columns, within the case's regions if it has any."""
    found = measure(mask, read_regions(case.roi, slide, progress) if case.roi else None)
    ratios = {
        "tumor_stroma_ratio": found.whole.ratio,
        "bed_ratio": found.in_bed.ratio,
        "field_ratio": found.field_ratio,
    }
    return {
        **{f"{name}_mm2": value for name, value in asdict(found.whole).items()},
        **{name: value and round(value, 4) for name, value in ratios.items()},
        "bed_mm2": round(sum(astuple(found.in_bed)), 6),
        "no_ratio": found.no_ratio,
        "within": "roi" if case.roi else "slide",
    }


def _taught(segmenter: Segmenter, case: Case, slide: Slide) -> str | None:
    """Say how the case's label taught the segmenter, if it did."""
    if own := segmenter.labelled.get(slide.fingerprint):
        return TAUGHT_AS[bool(own.no_tumor)]
    return "by another slide" if teachers_among(segmenter, [case]) else None


def _name(segmenter: Segmenter) -> str:
    is_starter = segmenter.fingerprint == load_segmenter().fingerprint
    return "starter" if is_starter else f"segmenter {segmenter.fingerprint[:8]}"
