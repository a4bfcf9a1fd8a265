"""A study's one segmenter, and the tumor/stroma mask that it keeps of each case."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, listed
from napari_msdamil.core.files import delete
from napari_msdamil.core.keys import digest
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.slides.corrections import Correction
from napari_msdamil.slides.identity import file_state
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.layout import MASKS, is_study
from napari_msdamil.storage.results.result import SUFFIX, load_scores, result_keys

AREA_COLUMNS = ["tumor_mm2", "stroma_mm2", "other_mm2", "tumor_stroma_ratio"]
AREA_COLUMNS += ["bed_mm2", "bed_ratio", "field_ratio", "no_ratio", "within", "mask", "taught"]
OUTDATED = "outdated"
TAUGHT_AS = "as tumor", "as no tumor"


def studies_of(cases: Iterable[Case]) -> list[StudyCases]:
    folders = {case.as_read["folder"] for case in cases if "folder" in case.as_read}
    return [StudyCases(folder) for folder in sorted(folders) if is_study(folder)]


def study_of(cases: Iterable[Case]) -> StudyCases | None:
    """Return the study that the cases come from. Of several, it is the one that has a segmenter."""
    studies = studies_of(cases)
    if len(refined := [each for each in studies if each.segmenter_path.exists()]) > 1:
        heading = "These studies have different segmenters. Choose one with --segmenter:"
        raise InputError(listed(heading, [str(each.segmenter_path) for each in refined]))
    return next(iter(refined or studies), None)


def study_segmenter(study: StudyCases | None) -> Segmenter:
    """Return the segmenter that the study has now, which is at first the starter."""
    if study and (state := file_state(study.segmenter_path)):
        return _loaded(study.segmenter_path, state)
    return load_segmenter()


def keep_segmenter(study: StudyCases, segmenter: Segmenter) -> None:
    study.require_writable()
    if segmenter.fingerprint == load_segmenter().fingerprint:
        delete(study.segmenter_path)
    else:
        segmenter.save(study.segmenter_path, overwrite=True)


def mask_path(study: StudyCases, case: Case) -> Path:
    """Return where the case's mask lies, or will. It is a `Result` with `areas`."""
    return study.path / MASKS / f"{case.key}{SUFFIX}"


def mask_inputs(case: Case, segmenter: Segmenter) -> str:
    """Hash all that a case's mask and areas come from. A study names regions and masks by their content."""
    tissue = case.corrections and Correction(case.corrections, case.fingerprint).key()
    maker = case.mask.name if case.mask else segmenter.fingerprint
    return digest(case.fingerprint, case.mpp, tissue or "", case.roi and case.roi.name, maker)


def areas_of(study: StudyCases, case: Case, segmenter: Segmenter) -> dict[str, Any] | None:
    """Return the areas of the case's stored mask, unless `segmenter` would now give others."""
    with suppress(InputError):
        stored = load_scores(mask_path(study, case), follow=False)
        return stored.areas if stored.inputs == mask_inputs(case, segmenter) else None
    return None


def stored_areas(study: StudyCases) -> dict[str, dict[str, Any]]:
    """Return `AREA_COLUMNS` by the key of each case that has a mask. An outdated one has no figures."""
    keys = set(result_keys(study.path / MASKS))
    cases = [case for case in study.cases if case.key in keys]
    segmenter = study_segmenter(study if cases else None)
    return {case.key: areas_of(study, case, segmenter) or {"mask": OUTDATED} for case in cases}


@lru_cache(maxsize=2)
def _loaded(path: Path, state: str) -> Segmenter:
    return load_segmenter(path)
