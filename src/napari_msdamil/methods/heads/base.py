"""`Head`: one fold's way from frozen features to each patch's weight and evidence."""

from abc import ABC, abstractmethod

import numpy as np

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.networks.network import Network, outputs_of
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.training.bags import Bag


class Head(Network, ABC):
    """It is made blank for features of some `width`, and then either fitted or loaded."""

    @abstractmethod
    def __init__(self, width: int, scales: int, outputs: int) -> None: ...

    @abstractmethod
    def fit(self, inner: InnerFolds, settings: Resolved, progress: Progress) -> np.ndarray:
        """Learn from the bags, and return each one's calibrated logits from a fit that left its part out."""

    def score(self, bag: Bag, pooling: str = "attention") -> Outputs:
        """Return outputs whose `scores` are each patch's weight and evidence, and `logits` their sum."""
        scales = range(len(bag.rows))
        values = [self.outputs(scale, bag.read(scale)).numpy()[None] for scale in scales]
        return outputs_of([self], values, [*map(bag.shares, scales)], pooling, in_bags=False)
