"""A model's worst errors: the only slides of a cohort whose maps are kept in memory."""

from collections.abc import Mapping, Sequence

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure
from napari_msdamil.core.maps import Map
from napari_msdamil.core.pages import as_jpeg
from napari_msdamil.encoding.imported.folders import has_slide
from napari_msdamil.evaluation.experiment import Mistake
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.spots import spot_views, top_spots
from napari_msdamil.storage.results.result import Result

WORST = 4
PATCHES_SHOWN = 6


def worst(cases: Sequence[Case], outcomes: Mapping[int, Result | Failure]) -> list[int]:
    """Return the indices of the wrong slides that are furthest from their labels."""
    wrong = [
        (-(each.task.endpoint.error(each.scores, cases[index]) or 0), index)
        for index, each in outcomes.items()
        if isinstance(each, Result) and each.task.endpoint.is_wrong(each.scores, cases[index])
    ]
    return [index for _, index in sorted(wrong)[:WORST]]


def mistakes(cases: Sequence[Case], outcomes: Mapping[int, Result | Failure]) -> list[Mistake]:
    return [
        Mistake(
            case,
            result.task.wording.label_text(case),
            result.task.wording.headline(result.scores),
            most_attended(case.open_slide(), result.attention) if has_slide(case) else [],
        )
        for case, result in ((cases[index], outcomes[index]) for index in worst(cases, outcomes))
        if isinstance(result, Result)
    ]


def most_attended(slide: Slide, attention: Mapping[float, Map]) -> list[tuple[float, bytes]]:
    """Return (µm/px, JPEG) of the patches with the highest values, across the scales."""
    views = (
        (spot.scale, spot_views(slide, spot, attention)[spot.scale])
        for spot in top_spots(attention, PATCHES_SHOWN)
    )
    return [(scale, as_jpeg(pixels)) for scale, pixels in views]
