"""Features for one run: in memory up to a budget, and in temporary files beyond it."""

import shutil
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from napari_msdamil.core.files import cache_folder

IN_MEMORY = 2**30


class Instances(Protocol):
    """One slide's features or pixels at one scale, read by an array of indices."""

    def __len__(self) -> int: ...
    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray: ...


class Spool:
    """Its files last as long as it or anything that it returned."""

    def __init__(self, budget: int = IN_MEMORY) -> None:
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._budget = budget
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def has_room(self, size: int) -> bool:
        return size <= self._budget or 2 * size < shutil.disk_usage(cache_folder()).free

    def keep(self, values: np.ndarray) -> Instances:
        if values.nbytes <= self._budget:
            self._budget -= values.nbytes
            return values
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="spool-", dir=cache_folder())
        path = Path(self._folder.name) / f"{uuid.uuid4().hex}.npy"
        np.save(path, values)
        return _OnDisk(path, len(values), self)


@dataclass(frozen=True)
class _OnDisk:
    path: Path
    count: int
    owner: Spool

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r")[indices])  # unmapped again, so memory stays flat
