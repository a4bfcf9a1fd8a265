"""Which pages of a TIFF file hold the slide: the middle focal plane of its largest image, at each level."""

import math
import re
from collections import defaultdict
from contextlib import suppress

import numpy as np
import tifffile
from tifffile import TiffPage

from napari_msdamil.slides.readers.tiff.description import Axes, Description, text_of

PHOTOGRAPH = re.compile(r"^(label|macro|overview)([ _]image)?( \d+x\d+.*| -offset.*)?\s*$", re.I | re.M)
"""The names and descriptions that scanners and converters give to pictures of the glass slide."""
MOST_PAGES = 2**14
UNNAMED_AXES = "IQ"


class Layout:
    """`levels` has each level's pages, the finest first: one page, or one for each of red, green and blue.

    tifffile's series say what the pages mean. They follow the description, which a converter may have copied
    from another file, so they count only where the pages bear them out.
    """

    def __init__(self, file: tifffile.TiffFile) -> None:
        if not file.pages:
            raise ValueError("it holds no image, so it may be truncated")
        if len(file.pages) > MOST_PAGES:
            raise ValueError(f"it has {len(file.pages):,} pages, and the limit is {MOST_PAGES:,}")
        self._file = file
        pages = [page.aspage() for page in file.pages]
        self._reduced = {page.offset: _sub_pages(page) for page in pages}
        all_series = _series(file)
        named = filter(_is_named_photograph, all_series)
        photographs = {page.offset for series in named for page in series if page is not None}
        self._pages = [page for page in pages if page.offset not in photographs and not _is_photograph(page)]
        if not self._pages:
            raise ValueError("it holds only a label or macro image")
        self.main = max(self._pages, key=lambda page: page.imagewidth * page.imagelength)
        if self.main is not pages[0] and (pages[0].is_svs or self.main.is_reduced):
            raise ValueError("its full-size image is missing or damaged")
        self.description = Description(pages[0], self.main)
        self._series = next((each for each in all_series if each.keyframe.offset == self.main.offset), None)
        self._stack, axes = self._planes()
        self._wanted = _middle_plane(axes, grey=self.main.samplesperpixel == 1)
        self.levels = [[self._stack[index] for index in self._wanted]]
        for level in sorted(self._coarser(), key=lambda level: -level[0].imagewidth):
            if level[0].imagewidth < self.levels[-1][0].imagewidth and self._is_like_main(level[0]):
                self.levels.append(level)

    def _planes(self) -> tuple[list[TiffPage], Axes]:
        """Return the full-size pages, and the axes along which they lie."""
        alike = {page.offset: page for page in self._pages if page.shape == self.main.shape}
        stack, axes = list(alike.values()), []
        if (series := self._series) is not None and series.kind != "svs":  # it skips the second page
            offsets = [
                page.offset if page is not None and page.parent is self._file else None for page in series
            ]
            if set(offsets) <= alike.keys():
                stack = [alike[offset] for offset in offsets]
                named = zip(series.axes, series.shape, strict=True)
                axes = [(axis, size) for axis, size in named if axis not in self.main.axes]
            elif self.main.samplesperpixel == 1 and len(stack) < min(3, len(offsets)):
                raise ValueError("some of its planes are missing, or in other files, which is not supported")
        unnamed = all(axis in UNNAMED_AXES for axis, _ in axes)
        for each in (self.description.axes if unnamed else [], axes):
            if each and math.prod(size for _, size in each) == len(stack):
                return stack, each
        return stack, [("I", len(stack))]

    def _coarser(self) -> list[list[TiffPage]]:
        """Return the SubIFDs, tifffile's levels, and those that OpenSlide takes: tiled, reduced pages."""
        own = [self._reduced[page.offset] for page in self.levels[0]]
        levels = [list(each) for each in zip(*own, strict=False) if len({page.shape for page in each}) == 1]
        known = (
            {level.keyframe.offset for level in self._series.levels} if self._series is not None else set()
        )
        flat = not (levels and self.description.is_ome)
        marked = (page for page in self._pages if page.is_tiled and (page.is_reduced or self.main.is_svs))
        known |= {page.offset for page in marked if flat}
        kinds = defaultdict(list)
        for page in self._pages:
            kinds[page.shape, page.is_tiled].append(page)
        for pages in (each for each in kinds.values() if each[0].offset in known):
            if len(pages) == len(self._stack):
                levels.append([pages[index] for index in self._wanted])
            elif self.main.samplesperpixel > 1 and not self.description.is_ome:
                levels.append([pages[len(pages) // 2]])
        return levels

    def _is_like_main(self, page: TiffPage) -> bool:
        across, down = page.imagewidth * self.main.imagelength, page.imagelength * self.main.imagewidth
        return abs(across - down) <= 0.1 * down and page.samplesperpixel == self.main.samplesperpixel


def _middle_plane(axes: Axes, *, grey: bool) -> list[int]:
    """Return the index of the first time point's middle focal plane, or those of its three colours."""
    threes = [at for at, (axis, size) in enumerate(axes) if size == 3 and axis in "CS" + UNNAMED_AXES]
    colour = threes[-1] if grey and threes else None
    place = [
        [0, 1, 2] if at == colour else [size // 2 if axis in "Z" + UNNAMED_AXES else 0]
        for at, (axis, size) in enumerate(axes)
    ]
    return np.ravel_multi_index(place, [size for _, size in axes]).tolist()


def _series(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    with suppress(Exception):  # a description that is stale can fail anywhere in its parser
        return file.series
    return []


def _sub_pages(page: TiffPage) -> list[TiffPage]:
    with suppress(Exception):  # the slide is whole without its coarser levels
        return [each.aspage() for each in page.pages or () if each.aspage().shape]
    return []


def _is_named_photograph(series: tifffile.TiffPageSeries) -> bool:
    """In an SVS, tifffile names pages by their place, and only Aperio's own files keep to that."""
    return bool(PHOTOGRAPH.search(series.name)) and not (series.kind == "svs" and series.keyframe.is_tiled)


def _is_photograph(page: TiffPage) -> bool:
    return bool(PHOTOGRAPH.search(text_of(page)[:200]) or page.subfiletype & 8)
