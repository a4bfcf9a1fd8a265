"""What a member's networks said of each patch of a slide, and all that follows from it without them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.pooling import pooling_named
from napari_msdamil.methods.pooling.base import log_softmax, logsumexp
from napari_msdamil.tissues.grid import Grid


@dataclass(frozen=True, eq=False, kw_only=True)
class Outputs:
    """`values` has, for each of `grids`, (networks, patches, 1 + classes); NaN for a patch not yet seen.

    `weight` is the member's say. `tissue` and `slivers` are what `grid_over` laid the grids by.
    """

    grids: Sequence[Grid]
    values: Sequence[np.ndarray]
    temperatures: Sequence[float]
    weight: float
    pooling: str
    in_bags: bool
    tissue: Map | None = None
    slivers: bool = True

    def probabilities(self) -> np.ndarray:
        """Return the mean over the networks."""
        logits = [
            log_softmax(pooling_named(self.pooling).pool(scales, in_bags=self.in_bags) / temperature)
            for temperature, *scales in zip(self.temperatures, *self.values, strict=True)
        ]
        return np.exp(logits).mean(axis=0)

    @property
    def attends(self) -> bool:
        return pooling_named(self.pooling).attends

    def heat(self, predicted: int) -> dict[float, Map]:
        """Return each patch's mean attention logit or, without attention, its evidence for a class."""
        if not self.attends:
            return self.evidence(predicted)
        return self._painted([each[..., 0].mean(axis=0) for each in self.values])

    def evidence(self, index: int) -> dict[float, Map]:
        """Return log(p / the other classes' mean p), where p is a class's probability for one patch alone."""
        temperatures = np.array(self.temperatures, np.float32)[:, None, None]
        odds = []
        for each in self.values:
            logs = logsumexp(log_softmax(each[..., 1:] / temperatures), axis=0)
            others = np.delete(logs, index, axis=1)
            odds.append(logs[:, index] - logsumexp(others, axis=1) + np.log(others.shape[1]))
        return self._painted(odds)

    def take(self, rows: Sequence[np.ndarray]) -> "Outputs":
        """Keep these rows of each scale."""
        return replace(
            self,
            grids=[grid.take(some) for grid, some in zip(self.grids, rows, strict=True)],
            values=[each[:, some] for each, some in zip(self.values, rows, strict=True)],
        )

    def _painted(self, values: Sequence[np.ndarray]) -> dict[float, Map]:
        return {grid.scale: grid.paint(each) for grid, each in zip(self.grids, values, strict=True)}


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
