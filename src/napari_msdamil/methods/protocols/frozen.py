"""Preset fast: a head on a frozen encoder's cached features."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.features import Batch, OnSquares, Order, split, stream_features
from napari_msdamil.encoding.threads import thread_pool
from napari_msdamil.methods.heads.choice import HEADS, candidates, fit_heads
from napari_msdamil.methods.heads.network.head import NetworkHead
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.protocols.base import Protocol, Scorer
from napari_msdamil.methods.training.job import Trained, TrainingJob
from napari_msdamil.methods.training.spool import Instances
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.patches import Patches

BAG = 512
"""The most patches of an augmented variant."""


class Frozen(Protocol):
    """Each scale has a grid of its own."""

    slow = False
    in_bags = False

    def grids(self, cover: Callable[[float], Grid], clear: Callable[[Grid], Grid]) -> list[Grid]:
        return [clear(cover(scale)) for scale in self.settings.scales]

    def encoded_variants(self) -> range:
        return range(1 + self.settings.augment)

    def instances(self, sample: list[Patches], features: Iterator[Instances]) -> list[list[Instances]]:
        return [[next(features) for _ in sample] for _ in self.encoded_variants()]

    def stream_outputs(
        self,
        parts: list[Patches],
        score: Scorer,
        on_squares: OnSquares,
        encoder: Encoder,
        order: Order,
        progress: Progress,
    ) -> Iterator[tuple[Batch, Tensor]]:
        """The final outputs come from the finished features in fixed pieces, so no order can change a bit.

        Scoring keeps to one core. Threads that shared it would spin as they wait, and slow the encoder.
        """
        with thread_pool(1, 1) as one_core:
            for batch, features in stream_features(parts, encoder, progress, order, on_squares):
                if len(features) == len(parts[batch.part]):
                    for piece in split(batch.part, parts[batch.part], 2048):
                        yield piece, one_core.submit(score, batch.part, features[piece.rows]).result()
                else:
                    yield batch, one_core.submit(score, batch.part, features).result()

    def scoring_device(self) -> torch.device:
        return torch.device("cpu")

    def rows_at_once(self, device: torch.device) -> int:
        return 8192

    def blank(self, head: str, backbone: Callable[[], Backbone], width: int, outputs: int) -> Network:
        return HEADS[head](width, len(self.settings.scales), outputs)

    def train(self, job: TrainingJob, backbone: Backbone, progress: Progress) -> Trained:
        return fit_heads(job, self.settings, progress)

    def cost(self, sizes: np.ndarray, slides: int, backbone: Backbone, pass_seconds: float) -> np.ndarray:
        """On a laptop a fold's ridge takes 0.5 s and 15 µs a patch, and its network 6 s for each scale."""
        has_network = NetworkHead.name in candidates(self.settings, round(self.trained_on(slides)))
        return np.array(
            [0.5 + 1.5e-5 * slides * sizes.mean() + 6 * has_network * len(self.settings.scales), 0]
        )
