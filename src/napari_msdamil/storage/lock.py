"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Note, Progress

LOCK = ".lock"
POLL_SECONDS = 0.2


@contextmanager
def sole_writer(folder: Path, progress: Progress) -> Iterator[None]:
    """Make the folder, wait for any other run that writes in it, and keep others waiting within the block."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    if not lock.is_locked:
        progress.emit(Note(f"Waiting for another run that is writing in {folder}."))
    while not lock.is_locked:
        progress.emit(None)  # raises once the user cancels
        with suppress(Timeout):
            lock.acquire(timeout=POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
