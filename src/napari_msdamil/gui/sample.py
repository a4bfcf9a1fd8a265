"""File > Open Sample: the synthetic slide and cohort, drawn once and kept in the cache."""

from typing import Any

from napari import current_viewer

from napari_msdamil.cache.eviction import keep_until_exit
from napari_msdamil.core.files import cache_folder
from napari_msdamil.demo.cohort import make_cohort, make_unseen
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.layers.slides import RECORD
from napari_msdamil.gui.reader import read_slide


def sample_slide() -> list[Any]:
    keep_until_exit(folder := cache_folder() / "samples" / "unseen")
    case = make_unseen(folder)
    data, options, kind = read_slide(str(case.slide))[0]
    options["metadata"][RECORD].case = case
    return [(data, options, kind)]


def sample_cohort() -> list[Any]:
    """Open the unseen slide, and fill the Train widget's table with the cohort."""
    layers = sample_slide()
    if viewer := current_viewer():
        keep_until_exit(folder := cache_folder() / "samples" / "cohort")
        dock(viewer, "Train").cohort.load(lambda progress: make_cohort(folder, progress=progress))
    return layers
