"""What a member's networks said of each patch of a slide, and all that follows from it without them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.fine import fine_map
from napari_msdamil.methods.pooling import pooling_named
from napari_msdamil.methods.pooling.base import log_softmax, logsumexp
from napari_msdamil.methods.pooling.readout import Readout
from napari_msdamil.tissues.grid import Grid

LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class Outputs:
    """`values` has, for each of `grids`, (networks, patches, 1 + classes); NaN for a patch not yet seen.

    `weight` is the member's say. `tissue` and `slivers` are what `grid_over` laid the grids by.
    Each network has a temperature, and may have a shift. In preset fast it also has a readout, and `shares`
    has each patch's share of tissue.

    `detail` is how far each square's attention logit and calibrated logits lie from its patch's, (patches,
    side, side, 1 + classes). It is NaN for a patch from the cache, and absent if there can be none.
    """

    grids: Sequence[Grid]
    values: Sequence[np.ndarray]
    temperatures: Sequence[float]
    weight: float
    pooling: str
    in_bags: bool
    tissue: Map | None = None
    slivers: bool = True
    shifts: Sequence[Sequence[float]] = ()
    readouts: Sequence[Readout] = ()
    shares: Sequence[np.ndarray] = ()
    detail: Sequence[np.ndarray] = ()

    def logits(self) -> np.ndarray:
        """Return each network's calibrated logits for the slide, (networks, classes)."""
        pooling = pooling_named(self.pooling)
        networks = list(zip(*self.values, strict=True))
        if self.readouts:
            pairs = zip(networks, self.readouts, strict=True)
            pooled = [pooling.read_out(scales, self.shares, readout) for scales, readout in pairs]
        else:
            pooled = [pooling.pool(scales, in_bags=self.in_bags) for scales in networks]
        return self._calibrated(np.array(pooled)[:, None])[:, 0]

    def probabilities(self, logits: np.ndarray | None = None) -> np.ndarray:
        """Return the mean over the networks, of their own logits or of these."""
        logits = self.logits() if logits is None else logits.copy()
        for index, readout in enumerate(self.readouts):
            logits[index] = readout.bounded(logits[index])
        return np.exp(log_softmax(logits)).mean(axis=0)

    @property
    def attends(self) -> bool:
        return pooling_named(self.pooling).attends

    def heat(self, predicted: int) -> dict[float, Map]:
        """Return each patch's mean attention logit or, without attention, its evidence for a class."""
        if not self.attends:
            return self.evidence(predicted)
        logits = [each[..., 0].mean(axis=0) for each in self.values]
        for index, shares in enumerate(self.shares):
            logits[index] += np.log(shares)
        return self._painted(logits)

    def evidence(self, index: int) -> dict[float, Map]:
        """Return log(p / the other classes' mean p), where p is a class's probability for one patch alone."""
        return self._painted([_log_odds(self._log_probabilities(each), index) for each in self.values])

    def fine_attention(self) -> dict[float, Map]:
        """Return the attention logit of the tissue in each square."""
        return {
            grid.scale: self._fine(scale, self.values[scale][..., 0].mean(axis=0), 0)
            for scale, grid in enumerate(self.grids)
        }

    def fine_evidence(self, index: int) -> dict[float, Map]:
        """Return the `evidence` of the tissue in each square."""
        maps = {}
        for scale, grid in enumerate(self.grids):
            columns = enumerate(self._log_probabilities(self.values[scale]), 1)
            logs = [self._fine(scale, values, column) for column, values in columns]
            odds = _log_odds(np.array([each.values for each in logs]), index)
            maps[grid.scale] = replace(logs[0], values=odds.astype(np.float32))
        return maps

    def without_detail(self, box: Sequence[float] | None = None) -> list[np.ndarray]:
        """Return each scale's rows that lack `detail`, and that reach into (top, left, bottom, right) µm."""
        rows = []
        for grid, detail in zip(self.grids, self.detail, strict=False):
            low, high = np.reshape(box or (-np.inf, -np.inf, np.inf, np.inf), (2, 2))
            near = (grid.centres() > low - grid.stride) & (grid.centres() < high + grid.stride)
            rows.append(np.flatnonzero(near.all(axis=1) & np.isnan(detail[:, 0, 0, 0])))
        return rows

    def take(self, rows: Sequence[np.ndarray]) -> "Outputs":
        """Keep these rows of each scale."""
        return replace(
            self,
            grids=[grid.take(some) for grid, some in zip(self.grids, rows, strict=True)],
            values=[each[:, some] for each, some in zip(self.values, rows, strict=True)],
            shares=[each[some] for each, some in zip(self.shares, rows, strict=False)],
            detail=[each[some] for each, some in zip(self.detail, rows, strict=False)],
        )

    def _calibrated(self, logits: np.ndarray) -> np.ndarray:
        """`logits` is (networks, n, classes)."""
        logits = logits / np.array(self.temperatures, np.float32)[:, None, None]
        return logits + np.array(self.shifts, np.float32)[:, None] if self.shifts else logits

    def _log_probabilities(self, values: np.ndarray) -> np.ndarray:
        """Return (classes, patches), summed over the networks."""
        return logsumexp(log_softmax(self._calibrated(values[..., 1:])), axis=0).T

    def _fine(self, scale: int, values: np.ndarray, column: int) -> Map:
        grid = self.grids[scale]
        detail = self.detail[scale][..., column] if self.detail else None
        return fine_map(grid.paint(values), grid.scale, self.tissue, grid.cells, detail)

    def _painted(self, values: Sequence[np.ndarray]) -> dict[float, Map]:
        return {grid.scale: grid.paint(each) for grid, each in zip(self.grids, values, strict=True)}


def _log_odds(logs: np.ndarray, index: int) -> np.ndarray:
    """`logs` has the classes along its first axis."""
    others = np.delete(logs, index, axis=0)
    return logs[index] - (others[0] if len(others) == 1 else logsumexp(others, axis=0) - np.log(len(others)))


def tissue_shares(grids: Sequence[Grid], tissue: Map) -> list[np.ndarray]:
    """Return how much each patch counts: the share of it that is tissue."""
    return [np.maximum(grid.share(tissue), LEAST_SHARE, dtype=np.float32) for grid in grids]


def mean_maps(members: Sequence[dict[float, Map]], *, of_attention: bool) -> dict[float, Map]:
    """Average the members where they have values. Attention logits first lose their arbitrary offsets."""
    if len(members) == 1:
        return members[0]
    offsets = [
        logsumexp(known) if of_attention and known.size else 0.0 for known in map(known_values, members)
    ]

    def mean(scale: float) -> np.ndarray:
        stack = [maps[scale].values - offset for maps, offset in zip(members, offsets, strict=True)]
        return np.ma.masked_invalid(stack).mean(axis=0).filled(np.nan).astype(np.float32)

    return {scale: replace(each, values=mean(scale)) for scale, each in members[0].items()}


def known_values(maps: dict[float, Map]) -> np.ndarray:
    """Return the values that are not NaN, scale after scale."""
    known = [each.values[np.isfinite(each.values)] for each in maps.values()]
    return np.concatenate([np.empty(0, np.float32), *known])
