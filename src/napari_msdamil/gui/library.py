"""The models that the user has trained or opened, remembered from one day to the next."""

import json
import os
from datetime import datetime
from pathlib import Path

from napari.utils.events import EventEmitter
from platformdirs import user_data_path

from napari_msdamil.core.files import atomic_file

MOST_REMEMBERED = 50
remembered = EventEmitter(type_name="remembered")
"""Fires when a model has become the first of `known_models`."""


def data_folder() -> Path:
    """Where the user's work goes by default. Unlike the cache, it cannot be made again."""
    return Path(os.environ.get("MSDAMIL_DATA") or user_data_path("napari-msdamil", appauthor=False))


def dated(folder: Path, name: str) -> Path:
    return folder / f"{name}_{datetime.now():%Y-%m-%d_%H.%M.%S}"


def known_models() -> list[Path]:
    """Return the folders that still hold a model, the latest first."""
    try:
        folders = json.loads((data_folder() / "models.json").read_bytes())
        return [Path(folder) for folder in folders if (Path(folder) / "model.json").is_file()]
    except (OSError, ValueError, TypeError):
        return []


def remember(model: Path) -> None:
    folders = dict.fromkeys(map(str, [model.resolve(), *known_models()]))
    with atomic_file(data_folder() / "models.json") as draft:
        draft.write_text(json.dumps(list(folders)[:MOST_REMEMBERED]))
    remembered()
