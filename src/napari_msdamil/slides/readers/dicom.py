"""DICOM slides in their usual form: a file for each level, with a JPEG frame for every tile in order."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.uid import JPEGBaseline8Bit

from napari_msdamil.slides.readers.handles import Reopened, SharedFile
from napari_msdamil.slides.readers.jpeg import decode_jpeg, jpeg_head
from napari_msdamil.slides.readers.source import LeftToOpenSlide, Level, Pair

PIXEL_DATA, ITEM, END = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
"""Tags as a file spells them. The first is followed by 8 more bytes, the others by a length of 4 bytes."""


class DicomSource:
    format, brightfield = "DICOM", True

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths, self._frames = list(paths), [_Frames(path) for path in paths]
        self.levels = [each.level for each in self._frames]
        if len({level.shape for level in self.levels}) < len(paths):
            raise LeftToOpenSlide("several of its files have the same size")
        self.spacing, self.profile = self._frames[0].spacing, self._frames[0].profile

    def files(self) -> list[Path]:
        return self._paths

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        return self._frames[level].tile(row, column)


class _Frames:
    """One level. Of several focal planes it has the first."""

    def __init__(self, path: Path) -> None:
        self._file = Reopened(path, SharedFile)
        with path.open("rb") as file:
            head = pydicom.dcmread(file, stop_before_pixels=True)
            syntax = head.file_meta.TransferSyntaxUID
            kind = syntax, head.get("DimensionOrganizationType"), head.SamplesPerPixel
            if kind != (JPEGBaseline8Bit, "TILED_FULL", 3) or "ConcatenationUID" in head:
                raise LeftToOpenSlide("its frames are not colour JPEG tiles in order")
            shape = head.TotalPixelMatrixRows, head.TotalPixelMatrixColumns
            self.level, self._edges = Level(shape, (head.Rows, head.Columns)), _frame_edges(file)
        planes = head.get("TotalPixelMatrixFocalPlanes", 1) * head.get("NumberOfOpticalPaths", 1)
        if len(self._edges) - 1 != planes * math.prod(self.level.grid):
            raise ValueError("its frames do not fit its size")
        self._head = jpeg_head(rgb=head.PhotometricInterpretation == "RGB")
        self.spacing = _spacing(head)
        self.profile = (head.get("OpticalPathSequence") or [{}])[0].get("ICCProfile")

    def tile(self, row: int, column: int) -> np.ndarray:
        index = row * self.level.grid[1] + column
        start, end = self._edges[index : index + 2].tolist()
        items, parts = self._file().read(start, end - start), []
        while items.startswith(ITEM):
            length = int.from_bytes(items[4:8], "little")
            parts.append(items[8 : 8 + length])
            items = items[8 + length :]
        return decode_jpeg(self._head, b"".join(parts), self.level.tile)


def _frame_edges(file: BinaryIO) -> np.ndarray:
    """Return where each frame starts, and where the last one ends."""
    if file.read(12)[:4] != PIXEL_DATA:
        raise ValueError("the file is truncated")
    listed, first = parse_basic_offsets(file), file.tell()
    file.seek(first + (listed[-1] if listed else 0))
    _, fragments = parse_fragments(file)
    file.seek((fragments or [first])[-1] + 4)
    end = file.seek(int.from_bytes(file.read(4), "little"), 1)
    if file.read(4) != END:
        raise ValueError("the file is truncated")
    edges = np.append(np.add(listed, first) if listed else fragments, end)
    if (np.diff(edges) <= 0).any() or edges[0] != first:
        raise ValueError("its list of frames is damaged")
    return edges


def _spacing(head: pydicom.Dataset) -> Pair | None:
    try:
        y, x = head.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        return round(float(y) * 1000, 9), round(float(x) * 1000, 9)
    except (AttributeError, IndexError, TypeError, ValueError):
        return None
