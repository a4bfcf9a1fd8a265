"""Paths as a folder stores them, so that they hold when it moves with the files, or without them."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from napari_msdamil.core.files import PathLike


def stored_path(file: Path, folder: Path) -> str:
    """Return the way from the absolute `folder` to a file."""
    return f"{_way(os.path.dirname(file), folder)}/{file.name}".removeprefix("./")  # noqa: PTH120, it is faster


def found_path(stored: str, folder: Path, written_in: str) -> Path:
    """Return the file that `stored_path` named when `folder` lay at `written_in`.

    A file that moved along with the folder is preferred to one that stayed behind.
    """
    here = os.path.normpath(f"{folder}/{stored}") if _is_relative(stored) else stored
    if written_in == str(folder) or not stored.startswith("../") or os.path.exists(here):  # noqa: PTH110
        return Path(here)
    return Path(os.path.normpath(f"{written_in}/{stored}"))


def found_slide(stored: str, folder: Path, written_in: str) -> Path:
    """As `found_path`. But beside a folder that moved alone, another slide may lie under the same name."""
    here = found_path(stored, folder, written_in)
    if written_in != str(folder) and stored.startswith("../"):
        with suppress(OSError):
            if (
                there := found_path(stored, Path(written_in), written_in)
            ).stat().st_size != here.stat().st_size:
                return there
    return here


def followed(file: str, written_in: str, folder: PathLike) -> str:
    """Return where a missing file lies if it has moved along with the folder that named it."""
    if not written_in or written_in == os.fspath(folder) or Path(file).exists():
        return file
    return str(found_path(stored_path(Path(file), Path(written_in)), Path(folder).resolve(), written_in))


def _is_relative(stored: str) -> bool:
    return not stored.startswith("/") and stored[1:3] != ":/"


@lru_cache(maxsize=1024)
def _way(directory: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(directory, folder)).as_posix()
    except ValueError:  # on another drive
        return Path(directory).as_posix()
