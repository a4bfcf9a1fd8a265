"""What a dask worker does with one slide or fold. It works in the client's folder and with its cache."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from time import monotonic
from typing import Any

from distributed import get_worker
from distributed.protocol import pickle

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cache.leases import working_for
from napari_msdamil.core.errors import Cancelled, InputError
from napari_msdamil.core.progress import Interim, Progress, Step

VERSION = version("napari-msdamil")
REPORT_SECONDS = 0.25
SHARE = "Slides, output, MSDAMIL_CACHE and MSDAMIL_DATA must lie at the same paths on every machine."
_FOLDERS_FREE, _LOADING = threading.Condition(), threading.Lock()
_PLACES: list[tuple[str, str, str]] = []


@dataclass(frozen=True)
class SharedJob:
    """What the tasks of a batch share. The job may hold a model, so it lies in the cache and is read once.

    Its `checksum` comes through the scheduler, so whoever can only write to the cache can run nothing.
    """

    name: str
    job: Path
    checksum: str
    folder: str
    cache: str
    data: str
    runs: list[Path]
    version: str


def run_task(order: SharedJob, index: int, sizes: dict[str, int | None]) -> tuple[Any, list[object]]:
    """Return the outcome of an item and its lasting events. Those and its steps are sent as they happen."""
    worker, events, reported = get_worker(), list[object](), 0.0
    task = worker.state.tasks[worker.get_current_task()]

    def listen(event: object) -> None:
        nonlocal reported
        if task.state == "cancelled":
            raise Cancelled
        if isinstance(event, Interim):
            return
        if not isinstance(event, Step):
            events.append(event)
        elif monotonic() - reported < REPORT_SECONDS:
            return
        reported = monotonic()
        worker.log_event(order.name, (index, len(events), pickle.dumps(event)))

    if order.version != VERSION:
        raise InputError(f"The worker {worker.address} has napari-msdamil {VERSION}, not {order.version}.")
    with _placed(order.folder, order.cache, order.data):
        if not order.job.exists():
            raise InputError(f"The worker {worker.address} cannot see the cache {order.cache}. {SHARE}")
        _check_seen(sizes)
        with _LOADING:
            job, items = _load(order.job, order.checksum)
        with working_for(order.runs), in_use():
            return job(items[index], Progress(listen)), events


def sizes_of(paths: list[Path]) -> dict[str, int | None]:
    """Return the size of each of the paths that exists, and None for a folder."""
    return {str(path): None if path.is_dir() else path.stat().st_size for path in paths if path.exists()}


@lru_cache(maxsize=1)
def _load(path: Path, checksum: str) -> Any:
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != checksum:
        raise InputError(f"{path} has changed since this run wrote it.")
    job, items, sizes = pickle.loads(data)
    _check_seen(sizes)
    return job, items


def _check_seen(sizes: dict[str, int | None]) -> None:
    for path, size in sizes.items():
        if sizes_of([Path(path)]) != {path: size}:
            raise InputError(f"The worker {get_worker().address} cannot see {path}. {SHARE}")


@contextmanager
def _placed(folder: str, cache: str, data: str) -> Iterator[None]:
    """These folders belong to the whole process, so a task that needs others waits."""
    with _FOLDERS_FREE:
        _FOLDERS_FREE.wait_for(lambda: set(_PLACES) <= {(folder, cache, data)})
        _PLACES.append((folder, cache, data))
        os.environ.update(MSDAMIL_CACHE=cache, MSDAMIL_DATA=data)
        with suppress(OSError):  # absolute paths work all the same
            os.chdir(folder)
    try:
        yield
    finally:
        with _FOLDERS_FREE:
            _PLACES.pop()
            _FOLDERS_FREE.notify_all()
