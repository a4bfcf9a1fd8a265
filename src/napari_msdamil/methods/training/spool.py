"""Features for one run: in memory up to a budget, and in temporary files beyond it."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from napari_msdamil.cache.eviction import added
from napari_msdamil.cache.leases import Lease

IN_MEMORY = 2**30


class Instances(Protocol):
    """One slide's features or pixels at one scale, read by an array of indices."""

    def __len__(self) -> int: ...
    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray: ...


class Spool:
    """Its files last as long as it or anything that it returned. A worker's copy keeps all in those files."""

    def __init__(self, budget: int = IN_MEMORY) -> None:
        self._budget = budget
        self._lease = Lease()
        self._folder = self._lease.folder

    def __getstate__(self) -> dict[str, Any]:
        return {"_budget": 0, "_folder": self._folder}

    def has_room(self, size: int) -> bool:
        return size <= self._budget or 2 * size < shutil.disk_usage(self._folder).free

    def keep(self, values: np.ndarray) -> Instances:
        if values.nbytes <= self._budget:
            self._budget -= values.nbytes
            return values
        path = self._folder / uuid.uuid4().hex
        path.write_bytes(np.ascontiguousarray(values).data)
        added(values.nbytes)
        return _OnDisk(path, values.shape, values.dtype, self)


@dataclass(frozen=True)
class _OnDisk:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    owner: Spool

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray:
        mapped = np.memmap(self.path, self.dtype, "r", shape=self.shape)
        return np.asarray(mapped[indices])  # a copy, unmapped again, so memory stays flat
