"""What a member's networks said of each patch of a slide, and all that follows from it without them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.fine import fine_map
from napari_msdamil.methods.pooling import pooling_named
from napari_msdamil.methods.pooling.attention import Attention
from napari_msdamil.methods.pooling.base import log_softmax, logsumexp
from napari_msdamil.methods.pooling.readout import PatchScores, Readout, has_penalties
from napari_msdamil.tissues.grid import Grid

LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class Outputs:
    """`values` has, for each of `grids`, (networks, patches, columns); NaN for a patch not yet seen.

    The columns are the attention logit, the class logits and, from a head of format 3, the outlier penalty.
    `weight` is the member's weight in the model, and `network_weights` are the networks' in the member, if
    they differ. `tissue` and `slivers` are what `grid_over` laid the grids by.
    Each network has a temperature, and may have a shift. In preset fast it also has a readout, and `shares`
    has each patch's share of tissue.

    `detail` is how far each square's attention logit and calibrated logits lie from its patch's, (patches,
    side, side, 1 + classes). It is NaN for a patch from the cache, and absent if there can be none.
    Of a quick answer, `encoded` marks the patches whose values are their own, and not a like patch's.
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
    network_weights: Sequence[float] = ()
    shares: Sequence[np.ndarray] = ()
    detail: Sequence[np.ndarray] = ()
    encoded: Sequence[np.ndarray] = ()

    @property
    def attends(self) -> bool:
        return pooling_named(self.pooling).attends

    @property
    def has_penalties(self) -> bool:
        return has_penalties(self.readouts)

    @property
    def network_shares(self) -> np.ndarray:
        """Each network's weight. They sum to one."""
        weights = np.array(self.network_weights or [1.0] * len(self.temperatures))
        return weights / weights.sum()

    def scores(self) -> list[PatchScores]:
        """Return each network's weights and calibrated evidence, unless its pooling is no weighted sum."""
        pooling = pooling_named(self.pooling)
        scores = []
        for network, scales in enumerate(zip(*self.values, strict=True)):
            readout = self.readouts[network] if self.readouts else None
            own = scales if isinstance(pooling, Attention) else [*map(self._without_penalty, scales)]
            pooled = (
                pooling.scores_in_bags(own) if self.in_bags else pooling.scores(own, self._shares, readout)
            )
            if pooled is None:
                return []
            scores.append(replace(pooled, evidence=self._calibrated(network, pooled.evidence)))
        return scores

    def logits(self) -> np.ndarray:
        """Return each network's calibrated logits for the slide, (networks, classes)."""
        if scores := self.scores():
            return np.array([each.logits for each in scores])
        pooling = pooling_named(self.pooling)
        networks = self._without_penalty(np.concatenate(self.values, axis=1, dtype=np.float64))
        return np.array([self._calibrated(k, pooling.logits(each)) for k, each in enumerate(networks)])

    def shrinkages(self, logits: np.ndarray) -> np.ndarray:
        """Return the factors, (networks, 1), that keep these logits within each network's limit."""
        factors = [readout.shrinkage(each) for readout, each in zip(self.readouts, logits, strict=False)]
        return np.array(factors or [1.0] * len(logits))[:, None]

    def probabilities(self, logits: np.ndarray | None = None) -> np.ndarray:
        """Return the mean over the networks, of their own logits or of these."""
        logits = self.logits() if logits is None else logits
        return self.network_shares @ np.exp(log_softmax(self.shrinkages(logits) * logits))

    def weights(self) -> list[np.ndarray]:
        """Return, for each scale, each patch's whole weight in the answer. They sum to one."""
        if scores := self.scores():
            return self.by_scale(self.network_shares @ np.array([each.weights for each in scores]))
        return self.by_scale(np.exp(log_softmax(np.concatenate(self._attention_logits()))))

    def heat(self, predicted: int) -> dict[float, Map]:
        """Return each patch's attention logit or, without attention, its evidence for a class.

        The heads of format 3 give the log of its whole weight, and other networks the mean of their logits.
        """
        if not self.attends:
            return self.evidence(predicted)
        if self.has_penalties:
            return self.painted([_log(each) for each in self.weights()])
        return self.painted(self._attention_logits())

    def evidence(self, index: int) -> dict[float, Map]:
        """Return log(p / the other classes' mean p), where p is a class's probability for one patch alone."""
        return self.painted([_log_odds(each, index) for each in self._log_probabilities()])

    def fine_attention(self) -> dict[float, Map]:
        """Return the log of the weight that a patch would have if it were full of each square's tissue.

        Where plain means count too, weights vary less than attention logits, and so must their detail.
        """
        logs = [_log(weights / own) for weights, own in zip(self.weights(), self._shares, strict=True)]
        spread = np.concatenate([each[..., 0].mean(axis=0) for each in self.values]).std()
        slope = min(np.concatenate(logs).std() / spread, 1.0) if spread else 1.0
        return {grid.scale: self._fine(at, logs[at], 0, slope) for at, grid in enumerate(self.grids)}

    def fine_evidence(self, index: int) -> dict[float, Map]:
        """Return the `evidence` of the tissue in each square."""
        maps = {}
        for scale, classes in enumerate(self._log_probabilities()):
            logs = [self._fine(scale, values, column) for column, values in enumerate(classes, 1)]
            odds = _log_odds(np.array([each.values for each in logs]), index)
            maps[self.grids[scale].scale] = replace(logs[0], values=odds.astype(np.float32))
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
            encoded=[each[some] for each, some in zip(self.encoded, rows, strict=False)],
        )

    def by_scale(self, values: np.ndarray) -> list[np.ndarray]:
        """Split values of all patches, along their last axis."""
        return np.split(values, np.cumsum([each.shape[1] for each in self.values])[:-1], axis=-1)

    def painted(self, values: Sequence[np.ndarray]) -> dict[float, Map]:
        return {grid.scale: grid.paint(each) for grid, each in zip(self.grids, values, strict=True)}

    @property
    def _shares(self) -> Sequence[np.ndarray]:
        return self.shares or [np.ones(each.shape[1]) for each in self.values]

    def _without_penalty(self, values: np.ndarray) -> np.ndarray:
        return values[..., :-1] if self.has_penalties else values

    def _attention_logits(self) -> list[np.ndarray]:
        logits = [each[..., 0].mean(axis=0) for each in self.values]
        for index, shares in enumerate(self.shares):
            logits[index] += np.log(shares)
        return logits

    def _calibrated(self, network: int, logits: np.ndarray) -> np.ndarray:
        return logits / self.temperatures[network] + (self.shifts[network] if self.shifts else 0)

    def _log_probabilities(self) -> list[np.ndarray]:
        """Return, for each scale, (classes, patches): the log of the networks' mean."""
        if self.has_penalties and isinstance(pooling_named(self.pooling), Attention):
            logits = [each.evidence for each in self.scores()]
        else:
            networks = self._without_penalty(np.concatenate(self.values, axis=1))
            logits = [self._calibrated(k, each[:, 1:]) for k, each in enumerate(networks)]
        weighted = log_softmax(np.array(logits)) + np.log(self.network_shares)[:, None, None]
        return self.by_scale(logsumexp(weighted, axis=0).T)

    def _fine(self, scale: int, values: np.ndarray, column: int, slope: float = 1.0) -> Map:
        grid = self.grids[scale]
        detail = slope * self.detail[scale][..., column] if self.detail else None
        return fine_map(grid.paint(values), grid.scale, self.tissue, grid.cells, detail)


def _log(weights: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(weights, 1e-30))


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
