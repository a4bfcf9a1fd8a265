"""Intervals from a spatial block bootstrap, since neighbouring cells are not independent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, stats

RESAMPLES = 400
FEWEST_BLOCKS, WANTED_BLOCKS = 4, 16
RANGES_PER_BLOCK = 3
NOISE = 0.005


@dataclass(frozen=True)
class Statistic:
    """A value with its 95% interval. NaN stands for what cannot be known."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def __str__(self) -> str:
        return f"{self:.2f}"

    def __format__(self, spec: str) -> str:
        if math.isnan(self.value):
            return "–"
        value, low, high = (format(each, spec or ".2f") for each in (self.value, self.low, self.high))
        return value if math.isnan(self.low) else f"{value} ({low} to {high})"


class BlockBootstrap:
    """Resamples square blocks of `side` cells. `first` and `second` are values of the `used` cells.

    Blocks span several times the range over which both maps stay correlated, as far as the tissue allows.
    What correlation still crosses their edges is measured, and widens the intervals.
    """

    def __init__(self, used: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
        shared = _shared_correlation(used, first, second)
        # Noise from cell to cell lowers the correlation at every lag, but does not shorten its range.
        # The root makes up for half of that, which gives simulated maps a coverage of 95%.
        area = 1 + (shared.sum() - 1) / math.sqrt(max((shared[0, 1] + shared[1, 0]) / 2, 0.1))
        widest = max(1, math.isqrt(len(first) // WANTED_BLOCKS))
        self.side = min(math.ceil(RANGES_PER_BLOCK * math.sqrt(area)), widest)
        places = np.argwhere(used)
        corners = (places - places.min(axis=0)) // self.side
        _, self._block, sizes = np.unique(corners, axis=0, return_inverse=True, return_counts=True)
        self._blocks = len(sizes)
        self._effective = sizes.sum() ** 2 / (sizes**2).sum()
        down, across = ((1 - np.abs(fft.fftfreq(n, 1 / n)) / self.side).clip(0) for n in shared.shape)
        self._independent = len(first) / area
        self._kept = (down @ shared @ across) / shared.sum()

    def weights(self, seed: int) -> Iterator[np.ndarray]:
        """Yield how often each cell is drawn, for each resample."""
        for draw in np.random.default_rng(seed).integers(self._blocks, size=(RESAMPLES, self._blocks)):
            yield np.bincount(draw, minlength=self._blocks).astype(float)[self._block]

    def interval(self, value: float, resampled: np.ndarray, lowest: float) -> Statistic:
        """Return Student's interval, on the arcsine scale, for a figure between `lowest` and 1."""
        known = resampled[np.isfinite(resampled)]
        if self._effective < FEWEST_BLOCKS or len(known) < 0.8 * len(resampled):
            return Statistic(value)
        middle, half = (1 + lowest) / 2, (1 - lowest) / 2
        angles = np.arcsin(((np.append(known, value) - middle) / half).clip(-1, 1))
        freedom = max(min(self._effective, self._independent / 3) - 1, 2)
        spread = angles[:-1].std() * math.sqrt((freedom + 1) / freedom / self._kept)
        ends = angles[-1] + stats.t.ppf([0.025, 0.975], freedom) * spread
        low, high = middle + half * np.sin(ends.clip(-math.pi / 2, math.pi / 2))
        return Statistic(value, float(low), float(high))


def _shared_correlation(used: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the product of the maps' autocorrelations at each lag, weighed by the pairs of cells there.

    Its sum is the number of cells that count as one (Clifford, Richardson and Hémon, Biometrics 1989).
    """
    shape = [fft.next_fast_len(2 * side, real=True) for side in used.shape]

    def lagged(values: np.ndarray) -> np.ndarray:
        image = np.zeros(used.shape)
        image[used] = values
        sums = fft.irfft2(np.abs(fft.rfft2(image, shape)) ** 2, shape)
        return sums / sums[0, 0]

    pairs = lagged(np.ones(len(first))).clip(0.05)
    one, other = (lagged(stats.zscore(stats.rankdata(each))).clip(0) for each in (first, second))
    shared = fft.fftshift(one * other / pairs)
    lobes = ndimage.label(shared > NOISE)[0]  # beyond the central lobe there is only noise
    return fft.ifftshift(shared * (lobes == lobes[shape[0] // 2, shape[1] // 2]))
