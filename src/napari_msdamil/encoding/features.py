"""Patches to features, through the cache, on all cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Box
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.store import FeatureStore
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.tissues.grid import BLOCK
from napari_msdamil.tissues.patches import Patches

Focus = Callable[[], Box | None]
Wanted = tuple[Patches, np.ndarray]
"""Some rows of a part."""
PIECE = 2048
"""Features are written to the cache this many at a time, so a kill loses no more of a scale."""


@dataclass(frozen=True)
class Batch:
    """Some patches of one part. Which patches share a batch never depends on the focus."""

    part: int
    rows: np.ndarray


Order = Callable[[Mapping[int, np.ndarray], int], Iterator[Batch]]
"""From the rows that each part lacks, and a batch's size, to the batches in the order of their encoding."""
OnSquares = Callable[[Batch, np.ndarray], None]
"""Is called, in any thread, with the features of each square of patches that were just encoded."""


def stream_features(
    parts: Sequence[Patches],
    encoder: Encoder,
    progress: Progress,
    order: Order | None = None,
    on_squares: OnSquares | None = None,
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Yield features as they become known, and each part whole once it is finished and in the cache.

    Only patches that the cache lacks are encoded, and those that are done stay there if the work stops.
    """
    progress.start("Encoding", sum(map(len, parts)))
    unfinished: dict[int, _Unfinished] = {}
    for index, patches in enumerate(parts):
        known, features = encoder.stored(patches)
        if not known.all():
            unfinished[index] = _Unfinished(patches, encoder.store_of(patches), known, features)
        if features is not None:
            yield Batch(index, np.flatnonzero(known)), features if known.all() else features[known]
            progress.advance(int(known.sum()))
    if not (lacking := {index: np.flatnonzero(~each.known) for index, each in unfinished.items()}):
        return
    batches = (order or partial(downwards, parts))(lacking, encoder.batch)

    def encode(batch: Batch) -> np.ndarray:
        pixels = parts[batch.part][batch.rows]
        if not (on_squares and encoder.has_squares):
            return encoder(pixels)
        features = encoder.with_squares(pixels)
        on_squares(batch, features[:, 1:])
        return features[:, 0].copy()

    try:
        for batch, features in in_threads(encode, batches):
            if (whole := unfinished[batch.part].add(batch.rows, features)) is None:
                yield batch, features
            else:
                del unfinished[batch.part]
                yield Batch(batch.part, np.arange(len(whole))), whole
            progress.advance(len(features))
    finally:
        for each in unfinished.values():
            each.save()


def sampled_features(wanted: Sequence[Wanted], encoder: Encoder, progress: Progress) -> list[np.ndarray]:
    """Return the features of some rows of each part. A patch that is wanted twice is encoded once."""
    distinct = merged(wanted)
    parts = [patches.take(rows) for patches, rows in distinct.values()]
    keys = list(distinct)
    whole = {keys[batch.part]: features for batch, features in stream_features(parts, encoder, progress)}
    return [whole[each.key][np.searchsorted(distinct[each.key][1], rows)] for each, rows in wanted]


def merged(wanted: Sequence[Wanted]) -> dict[str, Wanted]:
    """Return each part once, by its key, with all the rows that are wanted of it."""
    distinct: dict[str, Wanted] = {}
    for patches, rows in wanted:
        _, earlier = distinct.get(patches.key, (patches, rows))
        distinct[patches.key] = patches, np.union1d(earlier, rows)
    return distinct


def missing(patches: Patches, encoder: Encoder) -> int:
    """Return how many of the patches are still to be encoded."""
    return int(np.count_nonzero(~encoder.stored(patches)[0]))


@dataclass(eq=False)
class _Unfinished:
    """A part that is being encoded. Its rows `unsaved` are known, but not yet in the cache."""

    patches: Patches
    store: FeatureStore
    known: np.ndarray
    features: np.ndarray | None
    unsaved: list[int] = field(default_factory=list)

    def add(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray | None:
        """Return the whole part's features if these were the last."""
        if not np.isfinite(features).all():
            raise SlideError(f"{self.patches.path}: the encoder's features overflow; choose another encoder.")
        if self.features is None:
            self.features = np.empty((len(self.known), features.shape[1]), features.dtype)
        self.features[rows] = features
        self.known[rows] = True
        self.unsaved += rows.tolist()
        finished = self.known.all()
        if finished or len(self.unsaved) >= PIECE:
            self.save()
        return self.features if finished else None

    def save(self) -> None:
        rows = self.unsaved
        self.unsaved = []
        if rows and self.features is not None:
            self.store.write(self.patches.grid.cells[rows], self.features[rows])


def split(index: int, patches: Patches, size: int) -> list[Batch]:
    return batches_of(index, np.arange(len(patches)), size)


def batches_of(index: int, rows: np.ndarray, size: int) -> list[Batch]:
    return [Batch(index, rows[start : start + size]) for start in range(0, len(rows), size)]


def downwards(parts: Sequence[Patches], missing: Mapping[int, np.ndarray], size: int) -> Iterator[Batch]:
    """The plain `Order`: down the slide, all scales together, so that tiles are decoded once."""
    batches = [batch for part, rows in missing.items() for batch in batches_of(part, rows, size)]
    centres = [patches.grid.centres() for patches in parts]
    places = np.array([centres[batch.part][batch.rows].mean(axis=0) for batch in batches]).reshape(-1, 2)
    return (batches[index] for index in np.lexsort((places[:, 1], places[:, 0] // BLOCK)))


def by_focus(places: np.ndarray, waiting: np.ndarray, focus: Focus | None) -> Iterator[int]:
    """Yield the indices in `waiting`, sorted anew by their places in µm whenever the focus moves."""
    last = None
    while len(waiting):
        if focus and (box := focus()) and box != last:
            distance = np.hypot(*(places[waiting] - np.reshape(box, (2, 2)).mean(axis=0)).T)
            waiting, last = waiting[np.argsort(distance)], box
        yield waiting[0]
        waiting = waiting[1:]
