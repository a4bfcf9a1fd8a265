"""What the user has entered and not yet saved, kept in their data folder so that it outlives a crash."""

import atexit
from collections.abc import Callable
from pathlib import Path

from napari.utils.notifications import show_error
from qtpy.QtCore import QTimer

from napari_msdamil.core.errors import explain
from napari_msdamil.core.files import atomic_file, data_folder

DELAY_MS = 500
_pending: dict[Path, Callable[[Path], object]] = {}


def draft_path(name: str) -> Path:
    return data_folder() / "unsaved" / name


def keep_draft(name: str, write: Callable[[Path], object]) -> None:
    """Call this at every edit. Within half a second the latest `write` is given a path to fill.

    It may run as Python exits, so it must not touch Qt.
    """
    if not _pending:
        QTimer.singleShot(DELAY_MS, write_drafts)
    _pending[draft_path(name)] = write


def find_draft(name: str) -> Path | None:
    write_drafts()
    return path if (path := draft_path(name)).is_file() else None


def drop_draft(name: str) -> None:
    """Call this once the user has saved the work, or thrown it away."""
    _pending.pop(path := draft_path(name), None)
    path.unlink(missing_ok=True)


@atexit.register
def write_drafts() -> None:
    while _pending:
        path, write = _pending.popitem()
        try:
            with atomic_file(path) as draft:
                write(draft)
        except OSError as error:
            show_error(f"Your unsaved work is not safe from a crash. {explain(error)}")
