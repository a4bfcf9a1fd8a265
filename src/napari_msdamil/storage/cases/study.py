"""The cases of a study, which all its models share."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.files import PathLike, atomic_file
from napari_msdamil.core.keys import digest
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.layout import ALIGNMENTS, REGIONS, RESULTS, is_study, study_around
from napari_msdamil.storage.results.result import SUFFIX


class StudyCases(CaseFolder):
    """Regions and masks are copied in, and nothing outside the study changes a slide's tissue."""

    follows_tissue = False

    def results_of(self, case: Case) -> list[Path]:
        folders = (each / f"{case.key}{SUFFIX}" for each in (self.path / RESULTS).glob("[!.]*"))
        return list(filter(Path.exists, folders))

    def alignments(self, case: Case) -> Path:
        """Return the folder that `save_alignment` and its kin take. A result's folder leads there too."""
        return self.path / ALIGNMENTS / case.fingerprint

    def set_regions(self, case: Case, geojson: str | None) -> Case:
        """Store what was drawn on a case's slide as its `roi`, or that nothing is. Returns the case then."""
        roi = None if geojson is None else self._kept(geojson.encode(), f"{case.slide.stem}.geojson")
        current = next(each for each in self.cases if each.key == case.key)
        self.update([current := replace(current, roi=roi)])
        return current

    def _as_stored(self, case: Case) -> Case:
        case = super()._as_stored(case)
        return replace(case, roi=self._inside(case.roi), mask=self._inside(case.mask))

    def _inside(self, file: Path | None) -> Path | None:
        if file and file.is_file() and not file.is_relative_to(self.path):
            return self._kept(file.read_bytes(), file.name)
        return file

    def _kept(self, content: bytes, name: str) -> Path:
        path = self.path / REGIONS / f"{digest(np.frombuffer(content, np.uint8))[:8]}-{name}"
        if not path.exists():
            with atomic_file(path) as draft:
                draft.write_bytes(content)
        return path


def cases_in(folder: PathLike) -> CaseFolder:
    """Return the owner of the cases of a study, of one of its models' results, or of other results."""
    path = Path(folder).resolve()
    study = path if is_study(path) else study_around(path)
    return StudyCases(study) if study else CaseFolder(path)
