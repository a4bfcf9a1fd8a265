"""Writes that are either whole or absent, and the folder of the cache."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from napari_msdamil.core.errors import InputError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    return Path(os.environ.get("MSDAMIL_CACHE") or user_cache_path("napari-msdamil", appauthor=False))


def _beside(path: Path, kind: str) -> Path:
    return path.with_name(f".{kind}-{uuid.uuid4().hex[:8]}{path.suffix}")


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` when the block ends without an error."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(path, "draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` when the block ends without an error."""
    path = Path(path).resolve()
    draft, replaced = _beside(path, "draft"), _beside(path, "replaced")
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.exists():
            path.rename(replaced)
        draft.rename(path)
    finally:
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)


def refuse_existing(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise if a file or a folder with content is at `path`, unless the user asked to overwrite it."""
    path = Path(path)
    if not overwrite and path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")
