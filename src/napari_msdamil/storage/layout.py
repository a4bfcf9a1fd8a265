"""The names within a study's folder."""

from pathlib import Path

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


def is_study(folder: PathLike) -> bool:
    return (Path(folder) / STUDY_FILE).is_file()


def study_around(results: Path) -> Path | None:
    """Return the study to which a folder of results or of masks belongs."""
    if results.name == MASKS and is_study(results.parent):
        return results.parent
    return results.parents[1] if results.parent.name == RESULTS and is_study(results.parents[1]) else None
