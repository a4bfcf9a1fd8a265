"""Going on without a slide's damaged tiles. An intact slide pays nothing for this."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import wraps
from itertools import compress, islice
from typing import ParamSpec, TypeVar

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.decoder import RELIED_ON, DamagedTile, Decoder
from napari_msdamil.slides.readers.source import Index
from napari_msdamil.slides.slide import Slide

P = ParamSpec("P")
T = TypeVar("T")
TILES_AT_ONCE = 128


def despite_damage(work: Callable[P, T]) -> Callable[P, T]:
    """Make a function that analyses slides start again once it meets a damaged tile, with all of them known.

    It also starts again if other work finds damage in its own slides, since those tiles then read as glass.
    So it must be safe to repeat. The scan reports to the `Progress` among its arguments.
    """

    @wraps(work)
    def repeated(*arguments: P.args, **options: P.kwargs) -> T:
        given = (each for each in (*arguments, *options.values()) if isinstance(each, Progress))
        progress = next(given, Progress())
        while True:
            relied_on: dict[Decoder, frozenset[Index]] = {}
            try:
                outcome = _recording(relied_on).run(work, *arguments, **options)
            except DamagedTile as error:
                if error.index not in scan(error.decoder, progress):
                    raise
            else:  # asking here also makes an enclosing job rely on these slides
                if all(decoder.damaged == known for decoder, known in relied_on.items()):
                    return outcome

    return repeated


def _recording(relied_on: dict[Decoder, frozenset[Index]]) -> Context:
    """A function of its own, since a job that named the context variable could not be sent to a worker."""
    context = copy_context()
    context.run(RELIED_ON.set, relied_on)
    return context


def scan(decoder: Decoder, progress: Progress) -> frozenset[Index]:
    """Decode every tile, and record and return those that are damaged."""

    def fails(index: Index) -> bool:
        try:
            decoder.stored(index)
        except DamagedTile:
            return True
        return False

    damaged: set[Index] = set()
    grids = [level.grid for level in decoder.source.levels]
    indices = ((level, row, column) for level, grid in enumerate(grids) for row, column in np.ndindex(grid))
    progress.start("Checking the tiles", sum(rows * columns for rows, columns in grids))
    with ThreadPoolExecutor() as pool:
        while some := list(islice(indices, TILES_AT_ONCE)):
            damaged.update(compress(some, pool.map(fails, some)))
            progress.advance(len(some))
    decoder.record(frozenset(damaged))
    tell_damage(decoder, progress)
    return decoder.damaged


def tell_damage(decoder: Decoder, progress: Progress) -> None:
    if decoder.damaged:
        progress.emit(Note(f"{decoder.path}: {damage_note(len(decoder.damaged))}"))


def damage_note(count: int) -> str:
    return f"{count} damaged tile{' was' if count == 1 else 's were'} left out."


def without_damage(area: Map, slide: Slide) -> Map:
    """Return a map without the cells whose middle lies in a damaged tile."""
    if not slide.damaged:
        return area
    values = area.values.copy()
    ys, xs = area.centres()
    for top, left, bottom, right in holes(slide):
        values[slice(*np.searchsorted(ys, (top, bottom))), slice(*np.searchsorted(xs, (left, right)))] = 0
    return Map(values, area.cell, area.origin)


def holes(slide: Slide) -> Iterator[tuple[float, float, float, float]]:
    """Yield the top, left, bottom and right, in µm, of each damaged tile of the finest level."""
    y, x = slide.require_spacing()
    for level, row, column in slide.damaged:
        if level == 0:
            top, left, height, width = slide.source.levels[0].window(row, column)
            yield top * y, left * x, (top + height) * y, (left + width) * x
