"""Which instances each training step sees, under each protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.methods.pooling.base import BAG
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.training.spool import Instances
from napari_msdamil.tissues.augment import ecdedl_augmentation

MOST_BAGS, TURN_BELOW, TILE_BATCH = 50, 3000, 16
FAST_BAG, FAST_BAGS_A_STEP, FAST_LEAST_BAGS = 512, 8, 96


@dataclass(frozen=True)
class Example:
    """A training slide. `variants[v][s]` is variant v at scale s, and variant 0 is the slide as it is."""

    label: int
    domain: str
    variants: Sequence[Sequence[Instances]]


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


@dataclass(frozen=True)
class QuarterTurns:
    """Each patch four times: index i is patch i // 4, turned i % 4 times."""

    patches: Instances

    def __len__(self) -> int:
        return 4 * len(self.patches)

    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray:
        pixels = self.patches[indices // 4]
        return np.stack([np.rot90(each, turns) for each, turns in zip(pixels, indices % 4, strict=True)])


def with_turns(example: Example) -> Example:
    """MS-DA-MIL, section 4: a slide with under 3,000 patches is augmented by quarter turns."""
    scales = example.variants[0]
    if len(scales[0]) >= TURN_BELOW:
        return example
    return Example(example.label, example.domain, [[QuarterTurns(each) for each in scales]])


def epoch_steps(
    examples: Sequence[Example], settings: Settings, random: np.random.Generator
) -> list[list[Bag]]:
    """Return the bags of each step of one epoch."""
    pooling = settings.recipe.pooling
    if not settings.reads_pixels:
        passes = -(-FAST_LEAST_BAGS // len(examples))
        bags, size = [_sampled_bag(each, random) for each in [*examples] * passes], FAST_BAGS_A_STEP
    elif pooling == "attention":
        bags, size = [bag for each in examples for bag in _paper_bags(each, random)], 1
    else:
        bags = [bag for each in examples for bag in _single_tiles(each, random, augment=pooling == "mean")]
        size = TILE_BATCH if pooling == "mean" else BAG
    order = random.permutation(len(bags))
    return [[bags[i] for i in order[start : start + size]] for start in range(0, len(bags), size)]


def spread_bag(example: Example, variant: int, most: int) -> Bag:
    """Return the same evenly spread instances every time, for validation."""
    scales = example.variants[variant]
    step = -(-max(map(len, scales)) // most)
    return Bag(example, variant, [np.arange(0, len(each), step) for each in scales])


def _sampled_bag(example: Example, random: np.random.Generator) -> Bag:
    """Draw a variant, and the same share of its patches at each scale."""
    variant = int(random.integers(len(example.variants)))
    counts = [len(each) for each in example.variants[variant]]
    share = min(1.0, FAST_BAG / max(counts))
    rows = [np.sort(random.choice(count, max(1, round(count * share)), replace=False)) for count in counts]
    return Bag(example, variant, rows)


def _paper_bags(example: Example, random: np.random.Generator) -> Iterator[Bag]:
    """Shuffle the slide's regions into at most 50 bags of 100; a smaller slide gives one smaller bag."""
    scales = example.variants[0]
    regions = random.permutation(len(scales[0]))
    for index in range(min(MOST_BAGS, max(1, len(regions) // BAG))):
        yield Bag(example, 0, [regions[index * BAG : (index + 1) * BAG]] * len(scales))


def _single_tiles(example: Example, random: np.random.Generator, *, augment: bool) -> Iterator[Bag]:
    for row in random.permutation(len(example.variants[0][0]))[: MOST_BAGS * BAG]:
        yield Bag(example, 0, [np.array([row])], int(random.integers(2**63)) if augment else None)
