"""Patches to features, through the cache, on all cores, nearest the user's view first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.cache import arrays as cache
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.tissues.grid import BLOCK
from napari_msdamil.tissues.patches import Patches

Box = tuple[float, float, float, float]
"""Top, left, bottom and right, in µm."""
Focus = Callable[[], Box | None]


@dataclass(frozen=True)
class Batch:
    """Some patches of one part. Which patches share a batch never depends on the focus."""

    part: int
    rows: np.ndarray


def feature_key(patches: Patches, encoder: Encoder) -> str:
    return digest("features", patches.key, encoder.key)


def stream_features(
    parts: Sequence[Patches], encoder: Encoder, progress: Progress, focus: Focus | None = None
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Yield features as they become known, and each part whole once it is finished and in the cache."""
    progress.start("Encoding", sum(map(len, parts)))
    batches = []
    for index, patches in enumerate(parts):
        stored = cache.load(feature_key(patches, encoder))
        if stored is None:
            batches += split(index, patches, encoder.batch)
        else:
            yield Batch(index, np.arange(len(patches))), stored
            progress.advance(len(patches))
    whole: dict[int, np.ndarray] = {}
    missing = [len(patches) for patches in parts]
    ordered = nearest_first(batches, parts, focus)
    for batch, features in in_threads(lambda each: encoder(parts[each.part][each.rows]), ordered):
        patches = parts[batch.part]
        if not np.isfinite(features).all():
            raise SlideError(
                f"{patches.slide.path}: the encoder's features overflow; choose another encoder."
            )
        if batch.part not in whole:
            whole[batch.part] = np.empty((len(patches), features.shape[1]), features.dtype)
        whole[batch.part][batch.rows] = features
        missing[batch.part] -= len(features)
        if missing[batch.part]:
            yield batch, features
        else:
            cache.store(feature_key(patches, encoder), whole[batch.part])
            yield Batch(batch.part, np.arange(len(patches))), whole.pop(batch.part)
        progress.advance(len(features))


def sampled_features(
    wanted: Sequence[tuple[Patches, np.ndarray]], encoder: Encoder, progress: Progress
) -> list[np.ndarray]:
    """Return the features of some rows of each part, from those of the whole part if the cache has them."""
    whole = [cache.entry(feature_key(patches, encoder)).exists() for patches, _ in wanted]
    parts = [
        patches if there else patches.take(rows) for (patches, rows), there in zip(wanted, whole, strict=True)
    ]
    distinct = list({part.key: part for part in parts}.values())
    joined = {
        distinct[batch.part].key: features for batch, features in stream_features(distinct, encoder, progress)
    }
    return [
        joined[part.key][rows if there else slice(None)]
        for part, (_, rows), there in zip(parts, wanted, whole, strict=True)
    ]


def split(index: int, patches: Patches, size: int) -> list[Batch]:
    return [Batch(index, np.arange(i, min(i + size, len(patches)))) for i in range(0, len(patches), size)]


def nearest_first(batches: list[Batch], parts: Sequence[Patches], focus: Focus | None) -> Iterator[Batch]:
    """Yield batches by their distance from the middle of the focus, which may move meanwhile.

    Without a focus they go down the slide, all scales together, so that tiles are decoded once.
    """
    centres = [patches.grid.centres() for patches in parts]
    places = np.array([centres[batch.part][batch.rows].mean(axis=0) for batch in batches]).reshape(-1, 2)
    downwards = np.lexsort((places[:, 1], places[:, 0] // BLOCK))
    return (batches[index] for index in by_focus(places, downwards, focus))


def by_focus(places: np.ndarray, waiting: np.ndarray, focus: Focus | None) -> Iterator[int]:
    """Yield the indices in `waiting`, sorted anew by their places in µm whenever the focus moves."""
    last = None
    while len(waiting):
        if focus and (box := focus()) and box != last:
            distance = np.hypot(*(places[waiting] - np.reshape(box, (2, 2)).mean(axis=0)).T)
            waiting, last = waiting[np.argsort(distance)], box
        yield waiting[0]
        waiting = waiting[1:]
