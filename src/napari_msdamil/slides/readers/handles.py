"""Open files, of which only the latest stay open, so that thousands of slides can be in use at once."""

import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from napari_msdamil.core.errors import SlideError

T = TypeVar("T")
MOST_OPEN = 48
_OPEN: "weakref.WeakKeyDictionary[Reopened, Any]" = weakref.WeakKeyDictionary()
_LOCK = threading.RLock()


class Reopened(Generic[T]):
    """Calling it returns `opener(path)`, made anew if it was let go. That must close itself when unused."""

    def __init__(self, path: Path, opener: Callable[[Path], T]) -> None:
        self._path, self._opener = path.absolute(), opener
        self._version = version_of(path)

    def __call__(self) -> T:
        if (opened := _OPEN.get(self)) is None:
            if version_of(self._path) != self._version:
                raise SlideError(f"{self._path}: the file has changed since it was opened. Open it again.")
            opened = self._opener(self._path)
            with _LOCK:
                _OPEN[self] = opened
                if len(_OPEN) > MOST_OPEN:
                    next(iter(_OPEN)).let_go()
        return opened

    def let_go(self) -> None:
        with _LOCK:
            _OPEN.pop(self, None)


class SharedFile:
    """A file that any thread may read from."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, start: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)


def version_of(path: Path) -> tuple[int, int]:
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns
