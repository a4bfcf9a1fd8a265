"""Which patches a prediction encodes first, so that its provisional answer and map are soon of use."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.spatial import KDTree

from napari_msdamil.core.maps import Box, Map
from napari_msdamil.encoding.features import Batch, Focus, batches_of
from napari_msdamil.tissues.grid import BLOCK, Grid

FIRST = 64
"""The first provisional answer rests on about this many patches, of all scales together."""
SAMPLED = 1 / 16
"""Only this share is taken from all over the slide, since a lone patch has several tiles to decode."""
GOLDEN = (5**0.5 - 1) / 2


class SampleFirst:
    """An `Order`: a first sample of all the tissue, then what is on screen, and then the rest.

    On screen and off it, a denser sample comes first, and then block after block by the heat so far.
    The screen and the heat only sort the batches, and never change which patches share one.
    """

    def __init__(self, grids: Sequence[Grid], focus: Focus | None) -> None:
        self._grids = grids
        self._focus = focus or (lambda: None)
        self._heat: Mapping[float, Map] = {}
        self._first: list[np.ndarray] = []

    def has_sample(self, known: Sequence[np.ndarray]) -> bool:
        """Whether encoding has begun, and the first sample is among each part's `known` patches."""
        return bool(self._first) and all(
            each[rows].all() for each, rows in zip(known, self._first, strict=True)
        )

    def follow(self, heat: Mapping[float, Map]) -> None:
        """From now on, prefer where these maps of each scale are highest."""
        self._heat = heat

    def __call__(self, missing: Mapping[int, np.ndarray], size: int) -> Iterator[Batch]:
        first = -(-FIRST // len(self._grids))
        samples = [even_sample(grid, first, max(first, round(SAMPLED * len(grid)))) for grid in self._grids]
        self._first = [sample[:first] for sample in samples]
        sampled: list[tuple[float, Batch]] = []
        others: list[Batch] = []
        for part, rows in missing.items():
            sample = samples[part][np.isin(samples[part], rows)]
            batches = batches_of(part, sample, size)
            sampled += [(index / len(batches), batch) for index, batch in enumerate(batches)]
            others += batches_of(part, np.setdiff1d(rows, sample), size)
        denser = []
        for _, batch in sorted(sampled, key=lambda each: each[0]):
            if np.isin(batch.rows, self._first[batch.part]).any():
                yield batch
            else:
                denser.append(batch)
        if denser or others:
            yield from self._sorted(denser + others, len(denser))

    def _sorted(self, batches: list[Batch], sampled: int) -> Iterator[Batch]:
        """The first `sampled` of the batches are the denser sample."""
        centres = [grid.centres() for grid in self._grids]
        places = np.concatenate([centres[batch.part][batch.rows] for batch in batches])
        starts = np.cumsum([0, *(len(batch.rows) for batch in batches[:-1])])
        reach = np.repeat(
            [self._grids[each.part].stride / 2 for each in batches], np.diff([*starts, len(places)])
        )
        blocks = np.unique(places[starts] // BLOCK, axis=0, return_inverse=True)[1].ravel()
        ranks = np.minimum(np.arange(len(batches)), sampled)
        waiting = np.arange(len(batches))
        sorted_for: tuple[Box | None, Mapping[float, Map] | None] = None, None
        while len(waiting):
            box = self._focus()
            if box != sorted_for[0] or self._heat is not sorted_for[1]:
                sorted_for = box, self._heat
                hidden = ~np.logical_or.reduceat(_reaches(places, reach, box), starts)
                hottest = np.full(blocks.max() + 1, -np.inf)
                for heat in self._heat.values():
                    np.fmax.at(hottest, blocks, np.fmax.reduceat(heat.at(*places.T), starts))
                keys = np.array([blocks, -hottest[blocks], ranks, hidden])
                waiting = waiting[np.lexsort(keys[:, waiting])]
            yield batches[waiting[0]]
            waiting = waiting[1:]


def even_sample(grid: Grid, first: int, count: int) -> np.ndarray:
    """Return at most `count` rows that are spread evenly over the patches, as are the `first` of them.

    k-means moves each of the first to the middle of the tissue that it stands for.
    """
    cells = grid.cells.astype(float)
    rows = weighted_sample(grid, count, np.ones(len(grid)))
    middles = vq(kmeans(cells, cells[rows[:first]], thresh=0.002)[0], cells)[0]
    return np.array(list(dict.fromkeys([*middles, *rows]))[:count])


def weighted_sample(grid: Grid, count: int, weights: np.ndarray) -> np.ndarray:
    """Return at most `count` rows, each with a chance that grows with its weight.

    A k-d tree lines the patches up with neighbours together. Steps of the golden ratio along their summed
    weights then leave no long gap, as random draws would.
    """
    line = KDTree(grid.cells.astype(float), leafsize=1).indices
    steps = (0.5 + GOLDEN * np.arange(3 * count)) % 1
    summed = np.cumsum(weights[line])
    drawn = line[np.searchsorted(summed, steps * summed[-1], "right")]
    return np.array(list(dict.fromkeys(drawn))[:count])


def _reaches(places: np.ndarray, reach: np.ndarray, box: Box | None) -> np.ndarray:
    """Return which squares of half-side `reach` show in the box. Without one, all do."""
    low, high = np.reshape(box or (-np.inf, -np.inf, np.inf, np.inf), (2, 2))
    return ((places + reach[:, None] > low) & (places - reach[:, None] < high)).all(axis=1)
