"""A slide's tiles as sRGB, one at a time, and which of them are known to be damaged."""

import json
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_msdamil.cache.leases import hold
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import cache_folder, write_file
from napari_msdamil.core.keys import digest
from napari_msdamil.slides.colour import ToSrgb, depth_of, eight_bit, on_white, to_srgb, unscanned
from napari_msdamil.slides.identity import Identity
from napari_msdamil.slides.readers.source import WHITE, Index, Source
from napari_msdamil.slides.tiles import TILES

READERS_VERSION = 2
"""Raise it when the readers learn a layout, so that tiles which failed before are tried again."""
RELIED_ON: ContextVar[dict["Decoder", frozenset[Index]]] = ContextVar("relied_on")
"""The damaged tiles of each slide that the running job has asked about, as they were when it first asked."""


class DamagedTile(SlideError):
    """`despite_damage` answers this by leaving the slide's damaged tiles out."""

    decoder: "Decoder"
    index: Index


class Decoder:
    """`problem` says why the slide's colour profile is not applied, if it has one that cannot be."""

    def __init__(self, source: Source, path: Path) -> None:
        self.source, self.path = source, path
        self.identity = Identity(source)
        self.problem = ""
        self.token = TILES.token_of(self)
        self._convert: ToSrgb | None = None
        try:
            self._convert = to_srgb(source.profile) if source.profile and source.brightfield else None
        except ValueError as error:
            self.problem = str(error)

    @property
    def damaged(self) -> frozenset[Index]:
        """The tiles known to be damaged: none, or all that a scan of these very files found."""
        RELIED_ON.get({}).setdefault(self, damaged := self._damaged)
        return damaged

    @cached_property
    def _damaged(self) -> frozenset[Index]:
        try:
            return frozenset(map(tuple, json.loads(self._record.read_bytes())))
        except (OSError, ValueError, TypeError):
            return frozenset()

    @property
    def scanned(self) -> bool:
        return self._record.is_file()

    def record(self, damaged: frozenset[Index]) -> None:
        write_file(self._record, json.dumps(sorted(damaged)))
        self._damaged = damaged

    @property
    def _record(self) -> Path:
        hold(path := cache_folder() / "damage" / f"{digest(self.identity.stamp, READERS_VERSION)}.json")
        return path

    def __call__(self, index: Index) -> np.ndarray:
        """Return RGB uint8 pixels, white where nothing was scanned."""
        if (stored := self.stored(index)) is None:
            return self.blank(index)
        pixels = on_white(stored if stored.itemsize == 1 else eight_bit(stored, self._depth))
        if not self.source.brightfield:
            return pixels
        levels = self.source.levels
        black = unscanned(pixels, levels[0].shape[1] / levels[index[0]].shape[1])
        if self._convert:
            pixels = self._convert(pixels)
        return pixels if black is None else np.where(black[..., None], np.uint8(WHITE), pixels)

    def blank(self, index: Index) -> np.ndarray:
        return np.full((*self.source.levels[index[0]].window(*index[1:])[2:], 3), WHITE, np.uint8)

    def stored(self, index: Index) -> np.ndarray | None:
        """Return a tile as the file has it, less what overhangs the image."""
        try:
            return self._tile(index)
        except DamagedTile as error:
            if self._decodes_nothing:
                problem = f"none of the tiles that were tried can be decoded ({error.__cause__})"
                raise SlideError(
                    f"{self.path}: the way its pixels are stored is not supported: {problem}."
                ) from error
            raise

    def _tile(self, index: Index) -> np.ndarray | None:
        level, row, column = index
        _, _, height, width = self.source.levels[level].window(row, column)
        try:
            pixels = self.source.tile(level, row, column)
            if pixels is not None and (pixels.shape[0] < height or pixels.shape[1] < width):
                raise ValueError("it has too few pixels")
        except (MemoryError, SlideError):
            raise
        except Exception as error:  # each codec raises a type of its own
            if isinstance(error, OSError) and error.errno:  # the disk or the network, not the file's content
                raise SlideError(f"{self.path}: cannot be read: {error.strerror}.") from error
            where = f"row {row}, column {column} of level {level}"
            damaged = DamagedTile(f"{self.path}: the tile at {where} is damaged ({error}).")
            damaged.decoder, damaged.index = self, index
            raise damaged from error
        return None if pixels is None else pixels[:height, :width]

    def _sample(self, level: int) -> list[Index]:
        """Return up to 25 tiles spread over a level."""
        rows, columns = (range(0, count, -(-count // 5)) for count in self.source.levels[level].grid)
        return [(level, row, column) for row in rows for column in columns]

    @cached_property
    def _decodes_nothing(self) -> bool:
        """Damage hits some tiles, but a layout that we do not know fails in all of them, at every level."""
        sample = [
            index for level in reversed(range(len(self.source.levels))) for index in self._sample(level)
        ]
        failures = 0
        for index in sample:
            try:
                if self._tile(index) is not None:
                    return False
            except DamagedTile:
                failures += 1
        return failures >= min(3, len(sample))

    @cached_property
    def _depth(self) -> int:
        """Judged on the coarsest level."""
        brightest = 0
        for index in self._sample(len(self.source.levels) - 1):
            with suppress(DamagedTile):
                if (pixels := self.stored(index)) is not None:
                    brightest = max(brightest, int(pixels[..., :3].max()))
        return depth_of(brightest)
