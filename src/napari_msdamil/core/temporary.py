"""The hidden files and folders in which writes are prepared, and the removal of those that a kill left."""

import os
import re
import shutil
import socket
import time
import uuid
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

TEMPORARY = re.compile(r"\.draft-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}(\.[^.]*)?")
HOST = f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"
ABANDONED_SECONDS = 24 * 3600


def temporary_path(path: Path) -> Path:
    """Return an unused name beside `path`, with its suffix, that says which process is writing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent.absolute(), os.getpid())
    return path.with_name(f".draft-{HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}{path.suffix}")


def is_abandoned(path: Path) -> bool:
    """Whether this was left by a process that has ended or, if by another machine, is a day old."""
    if not (name := TEMPORARY.fullmatch(path.name)):
        return False
    if name["host"] == HOST:
        return not psutil.pid_exists(int(name["process"]))
    return time.time() - path.lstat().st_ctime > ABANDONED_SECONDS


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)


@lru_cache(maxsize=1024)
def _sweep(folder: Path, process: int) -> None:
    """Runs once for each folder and process, since listing it at every write would take quadratic time."""
    for path in folder.glob(".draft-*"):
        with suppress(FileNotFoundError):
            if is_abandoned(path):
                remove(path)
