"""The content of a file that may be gzipped, or the only one of its kind in a zip archive."""

import gzip
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO

ARCHIVE_SUFFIXES = (".zip", ".gz")
ARCHIVE_FAULTS = (ValueError, RuntimeError, OSError, EOFError, zipfile.BadZipFile, zlib.error)
ZIP, GZIP = b"PK", b"\x1f\x8b"


def unpacked(path: Path, suffixes: Sequence[str], most_bytes: int) -> tuple[str, bytes]:
    """Return the name and content of the file, or of the one in it that has one of the `suffixes`."""

    def read(file: IO[bytes] | gzip.GzipFile) -> bytes:
        if len(content := file.read(most_bytes + 1)) > most_bytes:
            raise ValueError(f"it is larger than {most_bytes >> 20} MB, which is the limit")
        return content

    with path.open("rb") as file:
        start = file.peek(2)[:2]
        if start == GZIP:
            return path.stem, read(gzip.GzipFile(fileobj=file))
        if start != ZIP:
            return path.name, read(file)
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith(tuple(suffixes))]
            names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
            if len(names) != 1:
                raise ValueError(f"the archive holds {len(names)} such files, and must hold one")
            return names[0], read(archive.open(names[0]))
