"""File > Open Sample: a synthetic slide, and a study of synthetic slides."""

from typing import Any

from napari import current_viewer

from napari_msdamil.cache.eviction import keep_until_exit
from napari_msdamil.core.files import cache_folder, data_folder
from napari_msdamil.demo.cohort import make_cohort, make_unseen
from napari_msdamil.gui.layers.slides import CASE
from napari_msdamil.gui.reader import read_slide
from napari_msdamil.gui.workspace import workspace_of


def sample_slide() -> list[Any]:
    keep_until_exit(folder := cache_folder() / "samples" / "unseen")
    case = make_unseen(folder)
    data, options, kind = read_slide(str(case.slide))[0]
    options["metadata"][CASE] = case
    return [(data, options, kind)]


def sample_cohort() -> list[Any]:
    """Open the unseen slide, and the cohort in a study of its own, so that it never joins the user's."""
    if viewer := current_viewer():
        workspace = workspace_of(viewer)
        workspace.studies.start(folder := data_folder() / "studies" / "synthetic")
        workspace.show_tab("Train")
        if not workspace.session.cases:
            workspace.train.cohort.load(lambda progress: make_cohort(folder / "slides", progress=progress))
    return sample_slide()
