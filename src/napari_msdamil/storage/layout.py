"""The names within a study's folder, and the format versions of what is stored."""

from pathlib import Path

from napari_msdamil.core.errors import NewerFormat
from napari_msdamil.core.files import PathLike

STUDY_FILE = "study.json"
CASES_FILE = "cases.json"
EDITS = "edits"
REVIEWS = "reviews"
TISSUE = "tissue"
MODEL_FILE = "model.json"
MODELS = "models"
RESULTS = "results"
ALIGNMENTS = "alignments"
REGIONS = "regions"
STROKES = "strokes"
MASKS = "case_masks"
EVALUATIONS = "evaluations"
FORMAT = 3
"""Of models."""
RESULTS_FORMAT = 3
"""Of studies and results, and all that lies in them."""


def is_study(folder: PathLike) -> bool:
    return (Path(folder) / STUDY_FILE).is_file()


def study_around(results: Path) -> Path | None:
    """Return the study to which a folder of results or of masks belongs."""
    if results.name == MASKS and is_study(results.parent):
        return results.parent
    return results.parents[1] if results.parent.name == RESULTS and is_study(results.parents[1]) else None


def check_format(version: object, path: PathLike, newest: int = FORMAT) -> None:
    if version not in range(1, newest + 1):
        raise NewerFormat(
            f"{path} has format version {version}, and this release reads up to version {newest}. "
            "Upgrade napari-msdamil to open it."
        )
