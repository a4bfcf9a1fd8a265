"""What is remembered from one day to the next: recent models, folders of results, and settings."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from napari.utils.events import EventEmitter

from napari_msdamil.core.files import atomic_file, data_folder

T = TypeVar("T", list[Any], dict[str, Any])
MOST_REMEMBERED = 50
remembered = EventEmitter(type_name="remembered")
"""Fires when a model has become the first of `known_models`."""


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


def models_folder() -> Path:
    """Where the user last chose to save models."""
    return Path(str(recall("settings", dict).get("folder") or data_folder() / "models")).expanduser()


def recent(name: str) -> list[Path]:
    """Return the folders of a kind that are still there, the latest first."""
    return [path for each in recall(name, list) if (path := Path(str(each))).is_dir()]


def add_recent(name: str, folder: Path) -> None:
    memorise(name, list(dict.fromkeys([folder.resolve(), *recent(name)]))[:MOST_REMEMBERED])


def known_models() -> list[Path]:
    return [folder for folder in recent("models") if (folder / "model.json").is_file()]


def remember(model: Path) -> None:
    add_recent("models", model)
    remembered()
