"""The cases of a study, which all its models share."""

from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.files import PathLike
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.layout import ALIGNMENTS, RESULTS, STROKES, is_study, study_around
from napari_msdamil.storage.results.result import SUFFIX


class StudyCases(CaseFolder):
    """Regions and masks are copied in, and nothing outside the study changes a slide's tissue."""

    follows_tissue = False

    @property
    def segmenter_path(self) -> Path:
        """Where the study's segmenter is saved, once it has learnt something."""
        return self.path / STROKES / "segmenter.safetensors"

    def results_of(self, case: Case) -> list[Path]:
        folders = (each / f"{case.key}{SUFFIX}" for each in (self.path / RESULTS).glob("[!.]*"))
        return list(filter(Path.exists, folders))

    def alignments(self, case: Case) -> Path:
        """Return the folder that `save_alignment` and its kin take. A result's folder leads there too."""
        return self.path / ALIGNMENTS / case.fingerprint

    def _kept(self, name: str, value: Any) -> Any:
        kept = super()._kept(name, value)
        if name in ("roi", "mask") and kept and kept.is_file() and not kept.is_relative_to(self.path):
            return self._copied(kept.read_bytes(), kept.name)
        return kept


def cases_in(folder: PathLike) -> CaseFolder:
    """Return the owner of the cases of a study, of one of its models' results, or of other results."""
    path = Path(folder).resolve()
    study = path if is_study(path) else study_around(path)
    return StudyCases(study) if study else CaseFolder(path)
