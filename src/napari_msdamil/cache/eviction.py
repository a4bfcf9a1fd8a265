"""The cache's size limit. A running total spares each write a look at the whole cache."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

from napari_msdamil.cache.leases import (
    Lease,
    cache_lock,
    held_by,
    hold,
    is_alive,
    new_lease_folder,
    working_for,
)
from napari_msdamil.core.files import cache_folder, write_file
from napari_msdamil.core.temporary import TEMPORARY, is_abandoned, remove

DEFAULT_LIMIT = 50 * 10**9
ROOM = 0.1
"""An eviction frees this share of the limit, so that the next is far off."""
KINDS = {
    "arrays/*/*.zarr": "features, tissue and masks",
    "checkpoints/*": "training checkpoints",
    "damage/*": "lists of damaged tiles",
    "samples/*": "sample slides",
    "runs/*": "temporary files",
}
SAMPLE_STAMP = "synthetic.txt"
"""The file that is written last into a folder of sample slides."""
_IN_USE = ContextVar("in_use", default=False)


@dataclass(frozen=True)
class CacheEntry:
    path: Path
    kind: str
    size: int
    used: float


@dataclass
class _Tally:
    """The cache's `size`, that `after` the last eviction, and the lease that held most of what stayed."""

    size: int
    after: int
    holder: str


@contextmanager
def in_use() -> Iterator[None]:
    """No process evicts or clears what this one holds within the block. It also serves as a decorator.

    A block within another needs no lease of its own, since the outer one holds all that it would.
    """
    if _IN_USE.get():
        yield
        return
    lease = Lease()
    token = _IN_USE.set(True)
    try:
        with working_for([lease.folder]):
            yield
    finally:
        _IN_USE.reset(token)
        lease.close()
        with suppress(OSError):
            added(0)


@cache
def keep_until_exit(entry: Path) -> Lease:
    lease = Lease()
    with working_for([lease.folder]):
        hold(entry)
    return lease


def added(size: int) -> None:
    """Count bytes that were written into the cache, and evict the least recently used if it is too large."""
    with cache_lock():
        if tally := _read_tally():
            tally.size += size
            _write_tally(tally)
            waits = tally.size <= (1 + ROOM) * tally.after and is_alive(
                cache_folder() / "runs" / tally.holder
            )
            if tally.size <= limit() or waits:
                return
    shrink(limit())


def shrink(most: int) -> int:
    """Evict what no lease holds until the cache is well within `most` bytes. Returns the bytes that stay."""
    trash = new_lease_folder()
    with cache_lock():
        listed = entries()
        holds = {lease.name: held_by(lease) for lease in cache_folder().glob("runs/*") if is_alive(lease)}
        held = set().union(*holds.values())
        size = sum(each.size for each in listed)
        aim = size if 0 < size <= most else (1 - ROOM) * most
        for index, each in enumerate(sorted(listed, key=lambda each: (not _is_litter(each), each.used))):
            if each.path not in held and (size > aim or not most or _is_litter(each)):
                size -= each.size if _move(each.path, trash / str(index)) else 0
        shares = {
            lease: sum(each.size for each in listed if each.path in own) for lease, own in holds.items()
        }
        _write_tally(_Tally(size, size, max(shares, key=shares.__getitem__, default="")))
    remove(trash)
    return size


def entries() -> list[CacheEntry]:
    """Return all that may be evicted or cleared, once no lease holds it."""
    listed = []
    for pattern, kind in KINDS.items():
        for path in cache_folder().glob(pattern):
            with suppress(FileNotFoundError):
                if is_abandoned(path) if TEMPORARY.fullmatch(path.name) else not _has_users_files(path):
                    listed.append(CacheEntry(path, kind, size_of(path), path.lstat().st_mtime))
    return listed


def size_of(path: Path) -> int:
    size = 0
    with suppress(FileNotFoundError):
        for each in (path, *path.rglob("*")):
            size += 0 if each.is_dir() else each.lstat().st_size
    return size


def limit() -> int:
    try:
        return int((cache_folder() / "limit").read_bytes())
    except (FileNotFoundError, ValueError):
        return DEFAULT_LIMIT


def set_limit(size: int) -> None:
    """The limit lies in the cache, so it holds for every process and machine that shares it."""
    write_file(cache_folder() / "limit", str(size))
    shrink(size)


def is_over_limit() -> bool:
    tally = _read_tally()
    return tally is not None and tally.size > limit()


def _is_litter(entry: CacheEntry) -> bool:
    return entry.path.parent.name == "runs" or bool(TEMPORARY.fullmatch(entry.path.name))


def _has_users_files(path: Path) -> bool:
    """People open the sample slides, and may save their own work among them."""
    if path.parent.name != "samples":
        return False
    drawn = (path / SAMPLE_STAMP).stat().st_mtime_ns
    return any(each.lstat().st_mtime_ns > drawn for each in path.rglob("*") if not each.is_dir())


def _move(path: Path, place: Path) -> bool:
    """An entry vanishes in one step. On a disk too full even for that, it is deleted where it lies."""
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)
    except OSError:
        remove(path)
    return not path.exists()


def _read_tally() -> _Tally | None:
    try:
        size, after, holder = json.loads((cache_folder() / "size").read_bytes())
        return _Tally(int(size), int(after), str(holder))
    except (OSError, ValueError, TypeError):
        return None


def _write_tally(tally: _Tally) -> None:
    with suppress(OSError):  # a tally that is cut short is counted anew
        (cache_folder() / "size").write_text(json.dumps(astuple(tally)), encoding="ascii")
