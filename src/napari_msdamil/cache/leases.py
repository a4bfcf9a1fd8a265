"""Which parts of the cache are in use. A lease is a locked folder, so it ends when its process is killed."""

import os
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from napari_msdamil.core.files import cache_folder
from napari_msdamil.core.temporary import HOST, remove

_OPEN: list[Path] = []


class Lease:
    """A folder in the cache for temporary files. It lasts until `close`, or as long as this object."""

    def __init__(self) -> None:
        self.folder = new_lease_folder()
        lock = FileLock(self.folder / "lock", thread_local=False)
        with cache_lock():
            self.folder.mkdir(parents=True)
            lock.acquire()
        self.close = weakref.finalize(self, _end, lock, self.folder)


def new_lease_folder() -> Path:
    return cache_folder() / "runs" / uuid.uuid4().hex


def cache_lock() -> BaseFileLock:
    """Whoever has it may hold, count or evict entries."""
    return FileLock(cache_folder() / "lock")  # it makes the folder if need be


def open_leases() -> list[Path]:
    leases = cache_folder() / "runs"
    return [lease for lease in _OPEN.copy() if lease.parent == leases]


@contextmanager
def working_for(leases: Sequence[Path]) -> Iterator[None]:
    """Within this block, what any thread of this process holds is held for these leases."""
    _OPEN.extend(leases)
    try:
        yield
    finally:
        for lease in leases:
            _OPEN.remove(lease)


def hold(entry: Path) -> None:
    """Mark an entry as just used, and keep it until the open leases end. Call it before any use of it."""
    line = os.fsencode(entry.relative_to(cache_folder())) + b"\n"
    with cache_lock():
        with suppress(OSError):
            os.utime(entry)
        for lease in set(open_leases()):
            with suppress(FileNotFoundError), (lease / f"holds-{HOST}-{os.getpid()}").open("ab") as file:
                file.write(line)


def is_alive(lease: Path) -> bool:
    if not (lease / "lock").exists():
        return False
    try:
        with FileLock(lease / "lock", timeout=0):
            return False
    except (Timeout, PermissionError):
        return True
    except FileNotFoundError:
        return False


def held_by(lease: Path) -> set[Path]:
    """Return the lease's own folder and the entries that it holds."""
    names: set[bytes] = set()
    with suppress(FileNotFoundError):
        for file in lease.glob("holds-*"):
            names.update(file.read_bytes().splitlines())
    return {lease, *(lease.parent.parent / os.fsdecode(name) for name in names)}


def _end(lock: BaseFileLock, folder: Path) -> None:
    lock.release()
    remove(folder)
