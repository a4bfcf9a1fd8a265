"""The default study, which keeps the work on slides that were opened by themselves."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from napari_msdamil.core.files import atomic_folder, data_folder, write_file
from napari_msdamil.storage.layout import MODEL_FILE, MODELS, STROKES, is_study
from napari_msdamil.storage.study import Study, start_study


def default_study() -> Study:
    """It is the user's data folder itself, so its tissue corrections are those that the commands use."""
    if not is_study(folder := data_folder()):
        _gather(folder)
        start_study(folder)
    return Study(folder)


def _gather(folder: Path) -> None:
    """Take in what version 0.2 kept without a study: models that it listed, and strokes."""
    with suppress(OSError, ValueError, TypeError):
        for model in map(Path, json.loads((folder / "models.json").read_bytes())):
            if (model / MODEL_FILE).is_file() and not (folder / MODELS / model.name).exists():
                with atomic_folder(folder / MODELS / model.name) as temporary:
                    shutil.copytree(model, temporary, dirs_exist_ok=True)
    for strokes in (folder / "unsaved").glob("strokes-*.npy"):
        write_file(folder / STROKES / strokes.name.removeprefix("strokes-"), strokes.read_bytes())
