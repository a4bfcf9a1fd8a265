"""Who a saved model was trained on. Its folder names nobody, so this is found around it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.roles import NONE, assign
from napari_msdamil.cohort.sheet import read_records
from napari_msdamil.cohort.values import READERS
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.cases.training import TrainingFolds
from napari_msdamil.storage.layout import MODELS, is_study


def folds_file(model: Path) -> Path:
    """Return where the command line writes a model's training cohort: beside its folder."""
    return Path(f"{model.resolve()}.folds.csv")


def study_of_model(model: Path) -> Path | None:
    model = model.resolve()
    return model.parents[1] if model.parent.name == MODELS and is_study(model.parents[1]) else None


def training_cases(model: Path, training: Mapping[str, Mapping[str, Any]]) -> list[Case]:
    """Return those that the model's study has, as they are today, or else those of its `folds_file`."""
    if (study := study_of_model(model)) and (cases := trained_in(study, training)):
        return cases
    return written_cases(folds_file(model)) if folds_file(model).is_file() else []


def trained_in(study: Path, training: Mapping[str, Mapping[str, Any]]) -> list[Case]:
    """Return a study's cases that are among `Model.training`. Those that were removed since count too."""
    records = StudyCases(study).records
    return [records[key].case for key in TrainingFolds(training, records.values()).items]


def shares_patients(model: Path, training: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether, by the IDs that its study has today, a model's folds share patients."""
    study = study_of_model(model)
    return bool(study and TrainingFolds(training, StudyCases(study).records.values()).split_patients)


def written_cases(table: Path) -> list[Case]:
    """Return the rows that `write_cohort` wrote, without looking for their files."""
    headers, rows = read_records(table, ["slide"])
    cases = [Case(Path(row.cells.get("slide", "")), columns=row.cells) for row in rows]
    return assign(cases, Choices(**{role: role if role in headers else NONE for role in READERS}))
