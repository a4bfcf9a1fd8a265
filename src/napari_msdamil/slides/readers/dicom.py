"""DICOM slides: a file for each level, or for each level's focal plane, with a frame for each tile."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import parse_basic_offsets, parse_fragments

from napari_msdamil.slides.readers.handles import Reopened, SharedFile
from napari_msdamil.slides.readers.jpeg import decode_jpeg, jpeg_head
from napari_msdamil.slides.readers.jpeg2000 import decode_jpeg2000
from napari_msdamil.slides.readers.source import LeftToOpenSlide, Level, Pair

PIXEL_DATA, ITEM, END = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
"""Tags as a file spells them. The first is followed by 8 more bytes, the others by a length of 4 bytes."""
COMPRESSED = (uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEG2000Lossless)


class DicomSource:
    """The middle focal plane. At a coarser level, that is the plane nearest to the finest level's."""

    format, brightfield = "DICOM", True

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = list(paths)
        planes: dict[tuple[int, int], list[_Frames]] = defaultdict(list)
        files = list(map(_Frames, paths))
        if len({each.level.shape for each in files}) == len(files) and files[0].suits_openslide:
            raise LeftToOpenSlide("it reads a long list of sparse frames faster")
        for frames in sorted(files, key=lambda each: (each.depth, each.number)):
            planes[frames.level.shape].append(frames)
        self._frames: list[_Frames] = []
        for shape in sorted(planes, key=math.prod, reverse=True):
            away = [abs(each.depth - self._frames[0].depth) if self._frames else 0 for each in planes[shape]]
            nearest = [each for each, far in zip(planes[shape], away, strict=True) if far == min(away)]
            self._frames.append(nearest[len(nearest) // 2].indexed())
        self.levels = [each.level for each in self._frames]
        self.spacing, self.profile = self._frames[0].spacing, self._frames[0].profile

    def files(self) -> list[Path]:
        return self._paths

    def tile(self, level: int, row: int, column: int) -> np.ndarray | None:
        return self._frames[level].tile(row, column)


class _Frames:
    """One file. Of several focal planes in it, it has the middle one."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, Reopened(path, SharedFile)
        with path.open("rb") as file:
            head = self._head = pydicom.dcmread(file, stop_before_pixels=True)
            self._pixel_data = file.tell()
        self._syntax, self._colours = head.file_meta.TransferSyntaxUID, head.PhotometricInterpretation
        raw = (self._syntax, self._colours, head.get("PlanarConfiguration", 0)) == (
            uid.ExplicitVRLittleEndian,
            "RGB",
            0,
        )
        if not (raw or self._syntax in COMPRESSED) or (head.SamplesPerPixel, head.BitsAllocated) != (3, 8):
            raise LeftToOpenSlide("its frames are not 8-bit colour in JPEG, in JPEG 2000 or uncompressed")
        if "ConcatenationUID" in head:
            raise LeftToOpenSlide("a level is spread over several files")
        self.level = Level(
            (head.TotalPixelMatrixRows, head.TotalPixelMatrixColumns), (head.Rows, head.Columns)
        )
        self.number = int(head.get("InstanceNumber") or 0)
        in_order = head.get("DimensionOrganizationType") == "TILED_FULL"
        self._sparse = not in_order and "PerFrameFunctionalGroupsSequence" in head
        self._planes = head.get("TotalPixelMatrixFocalPlanes", 1)
        self.suits_openslide = self._sparse and self._planes == 1 and self._colours != "YBR_FULL"
        self.spacing = _spacing(head)
        self.profile = (head.get("OpticalPathSequence") or [{}])[0].get("ICCProfile")

    @cached_property
    def depth(self) -> float:
        """The file's focal plane."""
        head = self._head
        groups = list(head.get("SharedFunctionalGroupsSequence", []))
        groups += head.PerFrameFunctionalGroupsSequence[:1] if self._sparse else []
        places = [place for group in groups for place in group.get("PlanePositionSlideSequence", [])]
        return next(
            filter(None, map(_depth, [*places, *head.get("TotalPixelMatrixOriginSequence", [])])), 0.0
        )

    def indexed(self) -> "_Frames":
        """Find each tile's frame, and each frame's bytes."""
        head, count = self._head, math.prod(self.level.grid)
        del self._head
        with self._path.open("rb") as file:
            file.seek(self._pixel_data)
            self._edges = _frame_edges(file) if self._syntax in COMPRESSED else _raw_edges(file, self.level)
        if self._sparse:
            frames = len(head.PerFrameFunctionalGroupsSequence)
            self._frame_of = _sparse_frames(head, self.level)
        else:
            frames = self._planes * head.get("NumberOfOpticalPaths", 1) * count
            self._frame_of = (np.arange(count) + self._planes // 2 * count).reshape(self.level.grid)
        if len(self._edges) - 1 != frames:
            raise ValueError("its frames do not fit its size")
        return self

    def tile(self, row: int, column: int) -> np.ndarray | None:
        if (index := self._frame_of[row, column]) < 0:
            return None
        start, end = self._edges[index : index + 2].tolist()
        items = self._file().read(start, end - start)
        if self._syntax not in COMPRESSED:
            return np.frombuffer(items, np.uint8).reshape(*self.level.tile, 3)
        parts = []
        while items.startswith(ITEM):
            length = int.from_bytes(items[4:8], "little")
            parts.append(items[8 : 8 + length])
            items = items[8 + length :]
        if self._syntax == uid.JPEGBaseline8Bit:
            return decode_jpeg(jpeg_head(rgb=self._colours == "RGB"), b"".join(parts), self.level.tile)
        return decode_jpeg2000(b"".join(parts), self.level.tile, ycbcr=self._colours != "RGB")


def _sparse_frames(head: pydicom.Dataset, level: Level) -> np.ndarray:
    """Return the frame of each tile, or -1 where nothing was scanned."""
    places = [frame.PlanePositionSlideSequence[0] for frame in head.PerFrameFunctionalGroupsSequence]
    corners = [
        (each.RowPositionInTotalImagePixelMatrix - 1, each.ColumnPositionInTotalImagePixelMatrix - 1)
        for each in places
    ]
    tiles, offsets = np.divmod(corners, level.tile)
    if offsets.any() or (tiles < 0).any() or (tiles >= level.grid).any():
        raise LeftToOpenSlide("its frames lie on no grid")
    stacks = defaultdict(list)
    for index in sorted(range(len(places)), key=lambda at: _depth(places[at])):
        stacks[tuple(tiles[index])].append(index)
    frames = np.full(level.grid, -1)
    for tile, stack in stacks.items():
        frames[tile] = stack[len(stack) // 2]
    return frames


def _depth(place: Any) -> float:
    return float(place.get("ZOffsetInSlideCoordinateSystem") or 0)


def _raw_edges(file: BinaryIO, level: Level) -> np.ndarray:
    tag = file.read(12)
    start, length = file.tell(), int.from_bytes(tag[8:], "little")
    if not tag.startswith(PIXEL_DATA) or start + length > file.seek(0, 2):
        raise ValueError("the file is truncated")
    return np.arange(start, start + length + 1, 3 * math.prod(level.tile))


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
