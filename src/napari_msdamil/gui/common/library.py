"""What is remembered from one day to the next: recent studies and settings. And what a model is."""

import json
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from napari_msdamil.core.files import data_folder, write_file
from napari_msdamil.gui.common.controls import counted
from napari_msdamil.slides.identity import file_state
from napari_msdamil.storage.layout import MODEL_FILE
from napari_msdamil.storage.models.facts import opened_facts

T = TypeVar("T", list[Any], dict[str, Any])
MOST_REMEMBERED = 50


def dated(folder: Path, name: str) -> Path:
    return folder / f"{name}_{datetime.now():%Y-%m-%d_%H.%M.%S}"


def memorise(name: str, value: object) -> None:
    write_file(data_folder() / f"{name}.json", json.dumps(value, default=str))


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


class AboutModel(NamedTuple):
    """`trained_on` is for the model's row, and `details` for its tooltip."""

    fingerprint: str
    trained_on: str
    details: str


def about_model(folder: Path) -> AboutModel:
    """Say in short what a model is. Loading it would import torch."""
    return _about(folder, file_state(folder / MODEL_FILE))


@lru_cache(maxsize=256)
def _about(folder: Path, state: str) -> AboutModel:
    with opened_facts(folder) as facts:
        task = facts.read_task()
        slides = counted(len(facts.training), "slide")
        saved = datetime.fromtimestamp((folder / MODEL_FILE).stat().st_mtime)
        details = [
            f"{facts.resolved().title} for {task.title}",
            f"Trained on {slides}" + f", column {task.column}" * bool(task.column),
            f"Encoder: {facts.encoder['name']}",
            f"Saved {saved:%Y-%m-%d %H:%M}",
        ]
        return AboutModel(facts.fingerprint, f"{slides}, {task.title}", "\n".join(details))
