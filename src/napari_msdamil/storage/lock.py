"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Note, Progress

LOCK = ".lock"
POLL_SECONDS = 0.2


def is_locked(folder: Path) -> bool:
    """Whether a run is writing in the folder."""
    try:
        with FileLock(folder / LOCK, timeout=0) if folder.is_dir() else nullcontext():
            return False
    except Timeout:
        return True


@contextmanager
def sole_writer(folder: Path, progress: Progress, name: str = LOCK) -> Iterator[None]:
    """Make the folder, wait for any other run that writes in it, and keep others waiting within the block.

    Runs with another `name` of the lock write other things there, and do not wait.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder.")
    lock = FileLock(folder / name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock.acquire(timeout=0)
    except OSError as error:
        raise InputError(f"Nothing can be written in {folder}: {error.strerror}.") from error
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
