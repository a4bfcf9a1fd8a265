"""What a folder is that the user has opened or dropped. Imports no Qt."""

from pathlib import Path

from napari_msdamil.cohort.folders import series_in
from napari_msdamil.slides.readers.ome_zarr import image_folder
from napari_msdamil.storage.layout import CASES_FILE, is_study
from napari_msdamil.storage.results.result import is_result, results_in


def is_slide_folder(folder: Path) -> bool:
    return folder.is_dir() and not is_study(folder) and bool(image_folder(folder) or series_in(folder))


def holds_results(folder: Path) -> bool:
    """Whether this is a plain folder of results, as the command line writes it."""
    return not is_study(folder) and (
        (folder / CASES_FILE).is_file() or any(map(is_result, results_in(folder)))
    )
