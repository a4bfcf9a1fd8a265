"""Which parts of the cache are in use. A run is a locked folder, so it ends when its process is killed."""

import os
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from napari_msdamil.core.drafts import HOST, remove
from napari_msdamil.core.files import cache_folder

_OPEN: list[Path] = []


class Run:
    """A folder in the cache for temporary files. It lasts until `close`, or as long as this object."""

    def __init__(self) -> None:
        self.folder = new_run_folder()
        lock = FileLock(self.folder / "lock", thread_local=False)
        with cache_lock():
            self.folder.mkdir(parents=True)
            lock.acquire()
        self.close = weakref.finalize(self, _end, lock, self.folder)


def new_run_folder() -> Path:
    return cache_folder() / "runs" / uuid.uuid4().hex


def cache_lock() -> BaseFileLock:
    """Whoever has it may hold, count or evict entries."""
    return FileLock(cache_folder() / "lock")  # it makes the folder if need be


def open_runs() -> list[Path]:
    runs = cache_folder() / "runs"
    return [run for run in _OPEN.copy() if run.parent == runs]


@contextmanager
def working_for(runs: Sequence[Path]) -> Iterator[None]:
    """Within this block, what any thread of this process holds is held for these runs."""
    _OPEN.extend(runs)
    try:
        yield
    finally:
        for run in runs:
            _OPEN.remove(run)


def hold(entry: Path) -> None:
    """Mark an entry as just used, and keep it until the open runs end. Call it before reading or writing."""
    line = os.fsencode(entry.relative_to(cache_folder())) + b"\n"
    with cache_lock():
        with suppress(OSError):
            os.utime(entry)
        for run in set(open_runs()):
            with suppress(FileNotFoundError), (run / f"holds-{HOST}-{os.getpid()}").open("ab") as file:
                file.write(line)


def is_alive(run: Path) -> bool:
    if not (run / "lock").exists():
        return False
    try:
        with FileLock(run / "lock", timeout=0):
            return False
    except (Timeout, PermissionError):
        return True
    except FileNotFoundError:
        return False


def held_by(run: Path) -> set[Path]:
    """Return the run's own folder and the entries that it holds."""
    names: set[bytes] = set()
    with suppress(FileNotFoundError):
        for file in run.glob("holds-*"):
            names.update(file.read_bytes().splitlines())
    return {run, *(run.parent.parent / os.fsdecode(name) for name in names)}


def _end(lock: BaseFileLock, folder: Path) -> None:
    lock.release()
    remove(folder)
