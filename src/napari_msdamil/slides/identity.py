"""What tells one slide from another: its image, whatever its files' names, headers and label photograph.

Where the stored bytes can be had, they are hashed and not the pixels, which two decoders may round otherwise.
"""

import hashlib
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.untrusted import DAMAGE
from napari_msdamil.slides.readers.handles import version_of
from napari_msdamil.slides.readers.series import is_dicom
from napari_msdamil.slides.readers.source import Source
from napari_msdamil.slides.readers.tiff.log import ignored, logs

LENGTH = 40
FORMER_LENGTH = 32
PIECE = 2**16
PIECES = 64
FULLEST = 16
SMALL_BYTES = 2**24
"""An image of at most this size is hashed whole."""
TINY_BYTES = 2**20
"""A TIFF file of at most this size is hashed anew each time, which is quicker than the cache."""
OVERVIEW_SIDE = 2048


class Identity:
    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def fingerprint(self) -> str:
        def compute() -> np.ndarray:
            hashed = hashlib.sha256(repr(tuple(map(int, self._source.levels[0].shape))).encode())
            for piece in _image(self._source):
                hashed.update(piece)
            return np.frombuffer(hashed.digest(), np.uint8)

        files = list(self._versions)
        is_tiny = _is_tiff(files[0]) and self._versions[files[0]][0] <= TINY_BYTES
        try:
            hashed = (
                compute() if is_tiny else remembered(digest("identity", *map(file_state, files)), compute)
            )
        except OSError as error:
            raise SlideError(f"{files[0]}: cannot be read: {error.strerror}.") from error
        return hashed.tobytes().hex()[:LENGTH]

    @cached_property
    def former_fingerprint(self) -> str:
        """What format 1 knew the slide by: every file's size, and up to 4 MB spread over the files."""
        files = list(self._versions)
        hashed = hashlib.sha256(",".join(str(size) for size, _ in self._versions.values()).encode())
        sampled = files[:: -(-len(files) // PIECES)]
        for path in sampled:
            size = self._versions[path][0]
            with path.open("rb") as file:
                for piece in _spread(file, 0, size, min(PIECES // len(sampled), size // PIECE + 1)):
                    hashed.update(piece)
        return hashed.hexdigest()[:FORMER_LENGTH]

    @cached_property
    def stamp(self) -> str:
        """Also changes when any of the files is touched."""
        return digest(self.fingerprint, list(self._versions.values()))

    @cached_property
    def _versions(self) -> dict[Path, tuple[int, int]]:
        return {path: version_of(path) for path in self._source.files()}


def is_former(fingerprint: str) -> bool:
    """Whether this is a fingerprint of format 1."""
    return len(fingerprint) == FORMER_LENGTH


def file_state(path: Path) -> str:
    """Return a mark that any change, move or replacement of the file changes; "" if there is no such file."""
    try:
        facts = path.stat()
    except OSError:
        return ""
    return digest(str(path.absolute()), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, facts.st_ino)[
        :16
    ]


def _image(source: Source) -> Iterator[bytes]:
    main = source.files()[0]
    if is_dicom(main):
        return _dicom_frames(main)
    if _is_tiff(main):
        with suppress(*DAMAGE):  # OpenSlide reads some files that tifffile does not
            return _tiff_tiles(main, *_tiff_layout(main, source.levels[0].shape))
    return _overview(source)


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _tiff_layout(path: Path, shape: tuple[int, int]) -> tuple[Sequence[int], np.ndarray, bool]:
    """Return where the full-size image's tiles start, their lengths, and whether they are compressed."""
    with logs(ignored), tifffile.TiffFile(path) as tiff:
        page = next((each for each in tiff.pages if each.keyframe.shaped[2:4] == shape), None)
        page = page or max(tiff.pages, key=lambda each: math.prod(each.keyframe.shaped[2:4]))
        is_compressed = page.keyframe.compression != tifffile.COMPRESSION.NONE
        return page.dataoffsets, np.array(page.databytecounts[: len(page.dataoffsets)], "<i8"), is_compressed


def _tiff_tiles(
    path: Path, starts: Sequence[int], lengths: np.ndarray, is_compressed: bool
) -> Iterator[bytes]:
    """A compressed tile's length depends on its pixels. So all the lengths and the fullest tiles suffice."""
    chosen: Sequence[int] = range(len(lengths))
    if lengths.sum() > (SMALL_BYTES if is_compressed else max(SMALL_BYTES, path.stat().st_size)):
        yield lengths.tobytes()
        chosen = sorted(np.argsort(lengths, kind="stable")[-FULLEST:])
    with path.open("rb") as file:
        for index in chosen:
            yield from _whole(file, starts[index], int(lengths[index]))


def _dicom_frames(path: Path) -> Iterator[bytes]:
    """Each compressed frame begins with its length, so a change anywhere shifts all the later samples."""
    import pydicom

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        syntax = pydicom.dcmread(file, stop_before_pixels=True).file_meta.TransferSyntaxUID
        start = file.tell()
        length = path.stat().st_size - start
        yield str(length).encode()
        is_sampled = syntax.is_compressed and length > SMALL_BYTES
        yield from _spread(file, start, length, PIECES) if is_sampled else _whole(file, start, length)


def _overview(source: Source) -> Iterator[bytes]:
    """All pixels of the coarsest level on which a small biopsy still shows."""
    levels = source.levels
    level = max((index for index, each in enumerate(levels) if max(each.shape) >= OVERVIEW_SIDE), default=0)
    for row, column in np.ndindex(levels[level].grid):
        _, _, height, width = levels[level].window(row, column)
        try:
            pixels = source.tile(level, row, column)
        except Exception as error:  # each codec raises a type of its own for a damaged tile
            if isinstance(error, MemoryError | SlideError) or (isinstance(error, OSError) and error.errno):
                raise
            pixels = None
        yield b"\0" if pixels is None else pixels[:height, :width].tobytes()


def _whole(file: BinaryIO, start: int, length: int) -> Iterator[bytes]:
    file.seek(start)
    while length > 0 and (piece := file.read(min(length, SMALL_BYTES))):
        length -= len(piece)
        yield piece


def _spread(file: BinaryIO, start: int, length: int, count: int) -> Iterator[bytes]:
    for offset in np.linspace(0, max(length - PIECE, 0), count, dtype=np.int64):
        file.seek(start + offset)
        yield file.read(PIECE)
