"""What an export has begun and finished, so that one that was interrupted can go on."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_msdamil.core.files import delete, refuse_existing

FILE = ".unfinished-export"


class Checklist:
    """A line for each name that the export has claimed or finished. It is deleted when the export ends."""

    def __init__(self, out: Path) -> None:
        self._path = out / FILE
        self._stamps: dict[str, str] = {}
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else ():
            with suppress(ValueError, TypeError):  # a kill may have cut the line short
                name, stamp = json.loads(line)
                self._stamps[name] = stamp

    def claim(self, paths: Iterable[Path], *, overwrite: bool) -> None:
        """Raise if anything is at these places that an unfinished export did not put there."""
        new = [path for path in paths if path.name not in self._stamps]
        for path in new:
            refuse_existing(path, overwrite=overwrite)
        self._write(dict.fromkeys((path.name for path in new), ""))

    def is_finished(self, path: Path, stamp: str) -> bool:
        return self._stamps.get(path.name) == stamp and path.exists()

    def mark(self, path: Path, stamp: str) -> None:
        """`stamp` stands for all that went into the folder at `path`; "" says that it is being written."""
        self._write({path.name: stamp})

    def close(self) -> None:
        delete(self._path)

    def _write(self, stamps: dict[str, str]) -> None:
        self._stamps |= stamps
        with self._path.open("a", encoding="utf-8") as file:
            file.writelines(f"\n{json.dumps(pair)}" for pair in stamps.items())
