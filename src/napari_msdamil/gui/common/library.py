"""What is remembered from one day to the next: recent studies and models, and settings."""

import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import atomic_file, data_folder
from napari_msdamil.methods.tasks import recorded_task
from napari_msdamil.storage.version import check_format

if TYPE_CHECKING:
    from napari_msdamil.storage.models.model import Model

T = TypeVar("T", list[Any], dict[str, Any])
MOST_REMEMBERED = 50


def dated(folder: Path, name: str) -> Path:
    return folder / f"{name}_{datetime.now():%Y-%m-%d_%H.%M.%S}"


def memorise(name: str, value: object) -> None:
    with atomic_file(data_folder() / f"{name}.json") as draft:
        draft.write_text(json.dumps(value, default=str))


def recall(name: str, kind: type[T]) -> T:
    """Return the list or dict that was memorised, or an empty one."""
    try:
        return kind(json.loads((data_folder() / f"{name}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return kind()


def recent(name: str) -> list[Path]:
    """Return the folders of a kind that are still there, the latest first."""
    return [path for each in recall(name, list) if (path := Path(str(each))).is_dir()]


def add_recent(name: str, folder: Path) -> None:
    memorise(name, list(dict.fromkeys([folder.resolve(), *recent(name)]))[:MOST_REMEMBERED])


class RecentModels:
    """Stands in for a study's models while none is open: those that the user has trained or opened."""

    @property
    def models(self) -> list[str]:
        return list(self._folders())

    result_names = models

    def model_folder(self, name: str) -> Path:
        if name not in (folders := self._folders()):
            raise InputError(f"The model {name} is no longer where it was. Add it from its new place.")
        return folders[name]

    def encoder_of(self, name: str) -> None:
        return None

    def add_model(self, model: "Model | Path", name: str = "") -> str:
        """Save a model in the user's data folder, or list one where it is. Returns its name."""
        if isinstance(model, Path):
            folder = model
        else:
            model.save(folder := dated(data_folder() / "models", name or model.settings.title))
        about_model(folder)
        add_recent("models", folder)
        return self.models[0]

    @property
    def evaluations(self) -> list[Path]:
        return sorted(each.parent for each in (data_folder() / "evaluations").glob("[!.]*/metrics.json"))

    def new_evaluation(self) -> Path:
        return dated(data_folder() / "evaluations", "evaluation")

    def _folders(self) -> dict[str, Path]:
        folders: dict[str, Path] = {}
        for folder in recent("models"):
            if (folder / "model.json").is_file():
                folders[str(folder) if folder.name in folders else folder.name] = folder
        return folders


def about_model(folder: Path) -> tuple[str, str]:
    """Return a model's fingerprint, and in short what it is. Loading it would import torch."""
    try:
        facts = json.loads((folder / "model.json").read_bytes())
        check_format(facts["format"], folder)
        task = recorded_task(facts.get("task"), facts["classes"])
        settings = facts["settings"]
        return facts[
            "fingerprint"
        ], f"{settings['method']}{' draft' * settings.get('draft', False)} for {task.title}"
    except (
        OSError,
        json.JSONDecodeError,
        UnicodeDecodeError,
        ValidationError,
        LookupError,
        TypeError,
    ) as error:
        raise InputError(f"{folder} is not a model's folder: it has no sound model.json.") from error
