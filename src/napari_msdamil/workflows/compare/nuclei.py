"""Finding the nuclei of one IHC section, without an H&E."""

import numpy as np
import pandas as pd

from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.agreement.comparison import check_threshold
from napari_msdamil.ihc.agreement.marker import THRESHOLD, check_stain
from napari_msdamil.ihc.counting.fields import COLUMNS, FIELD, NUCLEAR, Fields
from napari_msdamil.ihc.counting.sampling import measured
from napari_msdamil.ihc.section import Section
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide, as_slide
from napari_msdamil.tissues.regions import read_regions


@despite_damage
def count_nuclei(
    ihc: Slide | PathLike,
    regions: Map | PathLike | None = None,
    *,
    threshold: float = THRESHOLD,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return a row for each nucleus of a section that is stained with DAB and hematoxylin.

    The columns are `y`, `x` and `radius` in µm, `dab`, its mean optical density, and `positive`.

    Args:
        ihc: The section, at 10x (1 µm/px) or finer.
        regions: Where to count, on this section: a boolean map, or a file of annotations. By default all
            tissue is counted, any control included.
        threshold: The `dab` from which a nucleus is positive.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    threshold = check_threshold(threshold)
    slide = as_slide(ihc)
    spacing = slide.require_spacing()
    if regions is not None and not isinstance(regions, Map):
        regions = read_regions(regions, slide, progress)
    fields = Fields(Section(slide), spacing, NUCLEAR)
    check_stain(fields.section)
    places = fields.places
    if regions:
        regions = Map(regions.values > 0, regions.cell, regions.origin)
        grid = Map(np.empty(np.max(places, axis=0) + 1), FIELD)
        touched = regions.resample(grid, average=True).values > 0
        places = [place for place in places if touched[place]]
    found = np.vstack([fields.objects([]), *(each for _, each in measured(fields, places, progress))])
    nuclei = pd.DataFrame(found[regions.at(*found[:, :2].T)] if regions else found, columns=COLUMNS)
    return nuclei.assign(positive=nuclei.dab >= threshold)
