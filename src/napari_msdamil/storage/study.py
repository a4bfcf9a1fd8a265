"""`Study`: one folder that holds a cohort, its models and all the work on them."""

import json
import re
import shutil
from collections import Counter
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from filelock import FileLock
from pydantic import BaseModel

from napari_msdamil.cohort.names import folded, patient_key, tidy
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import (
    ASIDE,
    PathLike,
    atomic_folder,
    recover,
    with_retries,
    write_file,
)
from napari_msdamil.core.progress import Progress
from napari_msdamil.core.temporary import remove, temporary_path
from napari_msdamil.core.untrusted import read_json, reporting_damage
from napari_msdamil.evaluation.report.small import small_page
from napari_msdamil.evaluation.report.tables import ReportTable
from napari_msdamil.storage.cases.journal import field, fields_of_kind
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.layout import (
    EVALUATIONS,
    MODEL_FILE,
    MODELS,
    RESULTS,
    RESULTS_FORMAT,
    STUDY_FILE,
    check_format,
    is_study,
)
from napari_msdamil.storage.lock import is_locked
from napari_msdamil.storage.masks import stored_areas
from napari_msdamil.storage.places import found_path, stored_path
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.table.table import Table, read_answers, read_table

if TYPE_CHECKING:
    from napari_msdamil.storage.models.model import Model

MOST_LABELS = 8


class _ModelEntry(BaseModel):
    """What the study knows of one model: its name, and where its encoder's weights lay if they are local."""

    name: str
    encoder: str = ""
    weights: str = ""
    written_in: str = ""


class _Facts(BaseModel):
    """study.json. `models` has the entries of format 2. Later ones are edits, which go on top of those."""

    format: int = RESULTS_FORMAT
    models: dict[str, _ModelEntry] = {}
    state: dict[str, Any] = {}


class Study(StudyCases):
    """Everything is saved as it happens. Its cases and reviews are described in `CaseFolder`."""

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def _repr_html_(self) -> str:
        cases = self.corrected_cases
        labels = Counter(case.label for case in cases if case.label is not None)
        rows = [("Slides", len(cases)), ("Patients", len(set(map(patient_key, cases))))]
        rows += [("Labelled slides", labels.total())]
        rows += [
            (f"Labelled {name}", count)
            for name, count in sorted(labels.items())
            if len(labels) <= MOST_LABELS
        ]
        counts = ReportTable(self.path.name, "", (), [(title, f"{count:,}") for title, count in rows])
        return small_page(
            [
                counts,
                ReportTable(
                    "Models", "" if self.models else "None yet.", (), [[each] for each in self.models]
                ),
            ]
        )

    @property
    def models(self) -> list[str]:
        """The models' names, the oldest first."""
        return [
            name for name, own in self._folders().items() if (self.path / MODELS / own / MODEL_FILE).exists()
        ]

    @property
    def result_names(self) -> list[str]:
        """What `results` takes: `models`, and the names of results that were added without their model."""
        return list(self._folders())

    def model_folder(self, name: str) -> Path:
        return self.path / MODELS / self._folder(name)

    def model(self, name: str) -> "Model":
        """Load one of `models`."""
        from napari_msdamil.storage.models.model import load_model

        return load_model(self.model_folder(name), self.encoder_of(name))

    def encoder_of(self, name: str) -> str | None:
        """Return where a model's local encoder lies, as `load_model` takes it, if it is still there."""
        entry = self._model_entries().get(self._folder(name))
        if (
            entry
            and entry.weights
            and (path := found_path(entry.weights, self.path, entry.written_in)).exists()
        ):
            return f"{entry.encoder}{path}"
        return None

    def add_model(self, model: "Model | PathLike", name: str = "") -> str:
        """Save a model, or copy one's folder, into the study. Returns its name, numbered if it was taken."""
        from napari_msdamil.storage.models.model import Model, load_model

        name = name or (_default_name(model) if isinstance(model, Model) else Path(model).resolve().name)
        loaded = model if isinstance(model, Model) else load_model(model)
        with self._editing():
            orphans = set(self.result_names) - set(self.models)
            its_own = [
                each for each in sorted(orphans) if self.results(each).models() == {loaded.fingerprint}
            ]
            name, own = self._unused(name)
            own = self._folder(its_own[0]) if its_own else own
            if isinstance(model, Model):
                model.save(self.path / MODELS / own)
            else:
                with atomic_folder(self.path / MODELS / own) as temporary:
                    shutil.copytree(model, temporary, dirs_exist_ok=True)
            self._store_entry(own, self._new_entry(name, loaded))
        return name

    def rename_model(self, name: str, new: str) -> None:
        with self._editing():
            own = self._folder(name)
            if not (new := tidy(new)):
                raise InputError("A model needs a name.")
            if folded(new) in {folded(each) for each in self.result_names if each != name}:
                raise InputError(f"The study already has a model named {new}.")
            self._store_entry(
                own, self._model_entries().get(own, _ModelEntry(name=new)).model_copy(update={"name": new})
            )

    def delete_model(self, name: str) -> None:
        """Delete a model and its results for good. The cases and what readers said of them stay."""
        own = self._folder(name)
        results = self.path / RESULTS / own
        with self._editing():
            if is_locked(results):
                raise InputError(f"A run is writing the results of {name}. Wait for it to end.")
            for folder in filter(Path.exists, (results, self.path / MODELS / own)):
                remove(with_retries(folder.rename, temporary_path(folder)))
            self._store_entry(own, _ModelEntry(name=own))

    def results(self, model: "str | Model") -> ResultsFolder:
        """Return the results of a model, given by its name or as it was loaded."""
        name = model if isinstance(model, str) else self.name_of({model.fingerprint})
        if name is None:
            raise InputError(f"This model is not in the study {self.path}. Add it first.")
        return ResultsFolder(self.path / RESULTS / self._folder(name), self)

    def table(self, by: str = "case", progress: Progress | None = None) -> pd.DataFrame:
        """Return a row for each case, or with `by="patient"` for each patient.

        It has the clinical columns, each model's answer and whether that is held out, areas, the shares of
        patterns, IHC counts, quality and each reader's label.
        """
        if by not in ("case", "patient"):
            raise InputError(f"A table is by case or by patient, and not by {by}.")
        table = self.full_table(progress)
        return (table if by == "case" else table.by_patient).frame

    def full_table(self, progress: Progress | None = None) -> Table:
        """Return `table` with each row's case and each column's source."""
        folders = self.all_results
        return read_table(self, folders, read_answers(folders, progress), stored_areas(self))

    @property
    def all_results(self) -> dict[str, ResultsFolder]:
        return {name: self.results(name) for name in self.result_names}

    def add_results(self, folder: PathLike, progress: Progress | None = None) -> str:
        """Copy a folder of results in, with its cases, reviews and corrections. Returns its name here.

        They become their model's results if the study has that model, and no other results of it.
        """
        from napari_msdamil.storage.results.importing import copy_results, may_copy

        source = ResultsFolder(folder)
        if not len(source):
            raise InputError(f"{folder} is not a folder of results. `msdamil predict` writes one.")
        with self._editing():
            alone = {tidy(source.path.name)} & (set(self.result_names) - set(self.models))
            fitting = filter(None, (self.name_of(source.models()), *alone))
            free = (each for each in fitting if may_copy(source, self.results(each)))
            if (name := next(free, None)) is None:
                name, own = self._unused(source.path.name)
                self._store_entry(own, _ModelEntry(name=name))
                (self.path / RESULTS / own).mkdir(parents=True)
        copy_results(source, self.results(name), progress or Progress())
        return name

    @property
    def evaluations(self) -> list[Path]:
        """The folders of the finished evaluations, the oldest first."""
        return sorted(each.parent for each in (self.path / EVALUATIONS).glob("[!.]*/metrics.json"))

    def new_evaluation(self) -> Path:
        """Return a folder for `evaluate` to write."""
        return self.path / EVALUATIONS / f"{datetime.now():%Y-%m-%d_%H.%M.%S.%f}"[:-3]

    @property
    def state(self) -> dict[str, Any]:
        """Where the user left off: whatever was given to `remember`."""
        return self._facts().state

    def remember(self, **state: Any) -> None:
        """Add plain values, such as the open case's key, to `state`."""
        with self._editing():
            facts = self._facts()
            facts.state |= state
            _write(self.path, facts)

    def _facts(self) -> _Facts:
        with reporting_damage(path := self.path / STUDY_FILE, "study's file"):
            facts = read_json(path)
            check_format(facts["format"], path, RESULTS_FORMAT)
            return _Facts.model_validate(facts)

    def _editing(self) -> FileLock:
        self.require_writable()
        return FileLock(self.path / f".{STUDY_FILE}.lock")

    def _model_entries(self) -> dict[str, _ModelEntry]:
        """Return them by the name of each model's folders, which never changes."""
        edited = fields_of_kind(self.shared, "model")
        return self._facts().models | {own: _ModelEntry.model_validate(each) for own, each in edited.items()}

    def _store_entry(self, own: str, entry: _ModelEntry) -> None:
        self.share({field("model", own): entry.model_dump()})

    def _folders(self) -> dict[str, str]:
        """Return the name of each model's folders. Those that a command wrote there count too."""
        entries = self._model_entries()
        for aside in (self.path / MODELS).glob(f"{ASIDE}*"):
            recover(aside.with_name(aside.name.removeprefix(ASIDE)))
        present = {each.name for kind in (MODELS, RESULTS) for each in (self.path / kind).glob("[!.]*/")}
        folders: dict[str, str] = {}
        for own in [*filter(present.__contains__, entries), *sorted(present - set(entries))]:
            name = entries[own].name if own in entries else own
            folders[f"{name} ({own})" if name in folders else name] = own
        return folders

    def _folder(self, name: str) -> str:
        if name not in (folders := self._folders()):
            raise InputError(f"The study has no model {name}. It has: {', '.join(folders) or 'none yet'}.")
        return folders[name]

    def _unused(self, wanted: str) -> tuple[str, str]:
        """Return a name for a new model, and one for its folders."""
        taken = {folded(each) for pair in self._folders().items() for each in pair}
        for number in count(1):
            name = (tidy(wanted) or "model") + (f" {number}" if number > 1 else "")
            own = (re.sub(r"\W+", "-", name).strip("-") or "model")[-60:]
            if not {folded(name), folded(own)} & taken:
                break
        return name, own

    def name_of(self, fingerprints: set[str]) -> str | None:
        """Return the name of the model that has the only one of these fingerprints."""
        for name in self.models:
            with suppress(OSError, ValueError):
                if {read_json(self.model_folder(name) / MODEL_FILE).get("fingerprint")} == fingerprints:
                    return name
        return None

    def _new_entry(self, name: str, model: "Model") -> _ModelEntry:
        from napari_msdamil.encoding.backbones import recorded_source

        with suppress(InputError):
            source = model.encoder_source or recorded_source(model.encoder["name"], model.encoder["hash"])
            file = source if Path(source).exists() else source.split("=", 1)[-1]
            if Path(file).exists():
                weights = stored_path(Path(file).resolve(), self.path)
                encoder = source.removesuffix(file)
                return _ModelEntry(name=name, encoder=encoder, weights=weights, written_in=str(self.path))
        return _ModelEntry(name=name)


def _default_name(model: "Model") -> str:
    return model.settings.title + ("" if model.task.classes else f" for {model.task.title}")


def open_study(folder: PathLike) -> Study:
    """Open the study in `folder`. In a folder that is new, or holds no results or model, one is started."""
    study = Study(folder)
    if not is_study(folder):
        if study.path.is_file() or (study.path / MODEL_FILE).exists() or study.records:
            raise InputError(f"{folder} is not a study. Start one in another folder, and add this to it.")
        if clash := [name for name in (MODELS, RESULTS) if any((study.path / name).glob("[!.]*"))]:
            raise InputError(f"{folder} has a folder {clash[0]} of its own. Start the study in a new folder.")
        start_study(study.path)
    study._facts()
    study.follow_files(by_size=True)
    return study


def existing_study(folder: PathLike) -> Study:
    """As `open_study`, but a mistyped name starts none."""
    if not is_study(folder):
        raise InputError(f"{folder} is not a study: it has no {STUDY_FILE}.")
    return open_study(folder)


def start_study(folder: Path) -> None:
    _write(folder, _Facts())


def _write(folder: Path, facts: _Facts) -> None:
    write_file(folder / STUDY_FILE, json.dumps(facts.model_dump(), indent=1))
