"""What tells one slide's files from another's, whatever their names."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_msdamil.core.keys import digest
from napari_msdamil.slides.readers.handles import version_of
from napari_msdamil.slides.readers.source import Source

PIECE, PIECES = 2**16, 64


class Identity:
    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def fingerprint(self) -> str:
        """Hashes every file's size, and up to 4 MB spread over the files."""
        files = list(self._versions)
        hashed = hashlib.sha256(",".join(str(size) for size, _ in self._versions.values()).encode())
        sampled = files[:: -(-len(files) // PIECES)]
        for path in sampled:
            size = self._versions[path][0]
            count = min(PIECES // len(sampled), size // PIECE + 1)
            with path.open("rb") as file:
                for start in np.linspace(0, max(size - PIECE, 0), count, dtype=np.int64):
                    file.seek(start)
                    hashed.update(file.read(PIECE))
        return hashed.hexdigest()[:32]

    @cached_property
    def stamp(self) -> str:
        """Also changes when any of the files is touched."""
        return digest(self.fingerprint, [changed for _, changed in self._versions.values()])

    @cached_property
    def _versions(self) -> dict[Path, tuple[int, int]]:
        return {path: version_of(path) for path in self._source.files()}
