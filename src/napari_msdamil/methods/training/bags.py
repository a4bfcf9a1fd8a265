"""Training slides, and the bags of their instances that a step sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.training.spool import Instances
from napari_msdamil.tissues.augment import ecdedl_augmentation


@dataclass(frozen=True)
class Example:
    """A training slide. `variants[v][s]` is variant v at scale s, and variant 0 is the slide as it is.

    `shares[v][s]` is each of those patches' share of tissue. Without them, every patch is full.
    `domain` is what the adversary hides within each `stratum`, and inner folds keep each `site` whole.
    """

    target: Any
    domain: str
    variants: Sequence[Sequence[Instances]]
    patient: str = ""
    shares: Sequence[Sequence[np.ndarray]] | None = None
    site: str = ""
    stratum: int = 0

    def shares_of(self, variant: int, scale: int) -> np.ndarray:
        if self.shares is None:
            return np.ones(len(self.variants[variant][scale]), np.float32)
        return self.shares[variant][scale]


@dataclass(frozen=True)
class Bag:
    """`rows[s]` picks instances of the example's variant at scale s."""

    example: Example
    variant: int
    rows: list[np.ndarray]
    augment_seed: int | None = None

    def read(self, scale: int) -> np.ndarray:
        inputs = self.example.variants[self.variant][scale][self.rows[scale]]
        if self.augment_seed is None:
            return inputs
        random = np.random.default_rng(self.augment_seed)
        return np.stack([ecdedl_augmentation(pixels, random) for pixels in inputs])

    def shares(self, scale: int) -> np.ndarray:
        return self.example.shares_of(self.variant, scale)[self.rows[scale]]


@dataclass(frozen=True)
class QuarterTurns:
    """Each patch four times: index i is patch i // 4, turned i % 4 times."""

    patches: Instances

    def __len__(self) -> int:
        return 4 * len(self.patches)

    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray:
        pixels = self.patches[indices // 4]
        return np.stack([np.rot90(each, turns) for each, turns in zip(pixels, indices % 4, strict=True)])


def spread_bag(example: Example, variant: int, most: int) -> Bag:
    """Return the same evenly spread instances every time, for validation."""
    scales = example.variants[variant]
    step = -(-max(map(len, scales)) // most)
    return Bag(example, variant, [np.arange(0, len(each), step) for each in scales])


def chunks(rows: np.ndarray, size: int, progress: Progress) -> Iterator[np.ndarray]:
    """Split rows into as many as fit in memory at once, and let the user cancel between them."""
    for start in range(0, len(rows), size):
        progress.advance(0)
        yield rows[start : start + size]
