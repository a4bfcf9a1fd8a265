"""Writes that are either whole or absent, and the folders of the cache and the user's data."""

import ctypes
import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path, user_data_path

from napari_msdamil.core.errors import InputError, is_held
from napari_msdamil.core.temporary import remove, temporary_path

T = TypeVar("T")
PathLike = str | os.PathLike[str]
AT_FDCWD, RENAME_EXCHANGE = -100, 2
FLUSHES_AT_ONCE = 8
"""Each waits for the disk, which can serve several with one write."""
ATTEMPTS = 5
PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 1, 2, 2, 3)
"""In seconds, about ten in all."""
ASIDE = ".replaced-"


def cache_folder() -> Path:
    """A folder of our own, so that nothing else in MSDAMIL_CACHE is ever taken for a part of the cache."""
    chosen = os.environ.get("MSDAMIL_CACHE") or user_cache_path("napari-msdamil", appauthor=False)
    return Path(chosen).expanduser().absolute() / "msdamil-cache"


def data_folder() -> Path:
    """Where the user's work goes by default. Unlike the cache, it cannot be made again."""
    chosen = os.environ.get("MSDAMIL_DATA") or user_data_path("napari-msdamil", appauthor=False)
    return Path(chosen).expanduser().absolute()


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` when the block ends without an error."""
    with _temporary(Path(path)) as temporary:
        yield temporary
        _flush(temporary)
        with_retries(temporary.replace, path)
        _flush(temporary.parent)


def write_file(path: PathLike, content: str | bytes) -> None:
    """Replace a file atomically. Text is written as UTF-8, with an escape for what that cannot encode."""
    with atomic_file(path) as temporary:
        temporary.write_bytes(
            content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
        )


@contextmanager
def atomic_folder(path: PathLike, *, flush: bool = True) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` when the block ends without an error.

    Without `flush` a power cut may leave it damaged, which suits only what is checked and can be made again.
    """
    path = Path(path).resolve()
    recover(path)
    with _temporary(path) as temporary:
        temporary.mkdir()
        yield temporary
        if flush:
            with ThreadPoolExecutor(FLUSHES_AT_ONCE) as threads:
                list(threads.map(_flush, [*temporary.rglob("*"), temporary]))
        _put_in_place(temporary, path)
        if flush:
            _flush(path.parent)


def with_retries(change: Callable[..., T], *arguments: Any) -> T:
    """Rename or delete. On Windows that fails while a virus scanner, an indexer or Excel holds the file."""
    for pause in PAUSES:
        try:
            return change(*arguments)
        except OSError as error:
            if not is_held(error):
                raise
        time.sleep(pause)
    return change(*arguments)


def delete(path: Path) -> None:
    """Delete a file, if it is there."""
    with suppress(FileNotFoundError):
        with_retries(path.unlink)


def recover(folder: PathLike) -> None:
    """Put a folder back if its writer was killed just after moving it aside. Call it before reading one."""
    if not os.access(folder, os.F_OK) and (aside := _aside(Path(folder).resolve())).is_dir():
        with suppress(OSError):
            with_retries(aside.rename, Path(folder).resolve())


def refuse_existing(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise if a file or a folder with content is at `path`, unless the user asked to overwrite it."""
    recover(path := Path(path))
    if not overwrite and path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    temporary = temporary_path(path)
    try:
        yield temporary
    except OSError as error:
        if error.errno and (error.filename is None or temporary.name in str(error.filename)):
            error.filename = str(path)
        raise
    finally:
        remove(temporary)


def _put_in_place(temporary: Path, path: Path) -> None:
    """Where two folders cannot be exchanged in one step, the old one waits under a name `recover` knows."""
    for attempts_left in reversed(range(ATTEMPTS)):  # another run may be writing the same folder
        try:
            if path.exists():
                if _exchange(temporary, path):
                    break
                _discard(_aside(path))
                with_retries(path.rename, _aside(path))
            with_retries(temporary.rename, path)
            break
        except OSError as error:
            recover(path)
            if not attempts_left or is_held(error):
                raise
    with suppress(PermissionError):  # the new folder is in place, and the next write tries again
        _discard(_aside(path))


def _aside(path: Path) -> Path:
    return path.parent / f"{ASIDE}{path.name[-240:]}"


def _discard(folder: Path) -> None:
    """Take its name away first, so that a half-deleted folder is never recovered."""
    with suppress(FileNotFoundError):
        remove(with_retries(folder.rename, temporary_path(folder)))


def _exchange(first: Path, second: Path) -> bool:
    if sys.platform != "linux" or not hasattr(library := ctypes.CDLL(None), "renameat2"):
        return False
    return bool(library.renameat2(AT_FDCWD, bytes(first), AT_FDCWD, bytes(second), RENAME_EXCHANGE) == 0)


def _flush(path: Path) -> None:
    """Make sure that it is on the disk. Some systems cannot do that for a folder."""
    if path.is_symlink():
        return
    try:
        handle = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
