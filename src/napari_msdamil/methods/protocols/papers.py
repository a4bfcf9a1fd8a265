"""Preset paper, and fine-tuning: the backbone itself is trained, on pixels, as the papers describe."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.device import choose_device, device_lock
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.features import Batch, OnSquares, Order
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.methods.calibration import fit_temperature
from napari_msdamil.methods.networks.attention import Predictor
from napari_msdamil.methods.networks.extractors import Tuned
from napari_msdamil.methods.networks.network import Network, outputs_of
from napari_msdamil.methods.pooling.attention import BAG
from napari_msdamil.methods.protocols.base import Protocol, Scorer
from napari_msdamil.methods.training.bags import Bag, Example, QuarterTurns, chunks, spread_bag
from napari_msdamil.methods.training.job import Descent, Trained, TrainingJob
from napari_msdamil.methods.training.loop import Training
from napari_msdamil.methods.training.spool import Instances, Spool
from napari_msdamil.methods.training.stages import both_stages
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.patches import Patches

MOST_BAGS = 50
STEP_IN_PASSES = 4.5
"""A training step costs about this many passes through the frozen encoder."""


class MsDaMil(Protocol, Descent):
    """Concentric patches in bags of 100, one bag a step. A slide with few patches gets quarter turns."""

    slow = True
    in_bags = True
    rate: ClassVar[float] = 1e-4
    reduce_to: ClassVar[int | None] = 512
    turn_below: ClassVar[int] = 3000

    def grids(self, cover: Callable[[float], Grid], clear: Callable[[Grid], Grid]) -> list[Grid]:
        scales = self.settings.scales
        widest = clear(replace(cover(min(scales)), scale=max(scales)))
        return [replace(widest, scale=scale) for scale in scales]

    def encoded_variants(self) -> range:
        return range(0)

    def instances(self, sample: list[Patches], features: Iterator[Instances]) -> list[list[Instances]]:
        return [[*sample]]

    def stream_outputs(
        self,
        parts: list[Patches],
        score: Scorer,
        on_squares: OnSquares,
        encoder: Encoder,
        order: Order,
        progress: Progress,
    ) -> Iterator[tuple[Batch, Tensor]]:
        progress.start("Encoding", sum(map(len, parts)))
        ordered = order(
            {index: np.arange(len(part)) for index, part in enumerate(parts)}, min(encoder.batch, 8)
        )
        for batch, outputs in in_threads(lambda each: score(each.part, parts[each.part][each.rows]), ordered):
            yield batch, outputs
            progress.advance(len(batch.rows))

    def scoring_device(self) -> torch.device:
        return choose_device(self.settings.device)

    def rows_at_once(self, device: torch.device) -> int:
        return 16 if device.type == "cpu" else 100

    def blank(self, head: str, backbone: Callable[[], Backbone], width: int, outputs: int) -> Network:
        return self.new_network(backbone(), len(self.settings.scales), outputs)

    def new_network(self, backbone: Backbone, scales: int, outputs: int) -> Network:
        """Return G_f for each of `scales`, and G_y."""
        settings = self.settings
        extractors = [
            Tuned(backbone, settings.patch_size, settings.finetune, whole_bags=self.pooling.attends)
            for _ in range(scales)
        ]
        predictor = Predictor(extractors[0].width, self.reduce_to, outputs)
        return Network(extractors, predictor, mixed_precision=settings.precision == "auto")

    def train(self, job: TrainingJob, backbone: Backbone, progress: Progress) -> Trained:
        """Return the calibrated network whose α does best on the validation slides."""
        learning = job.learning
        train = [*map(self.augmented, job.train)]
        alphas = (self.settings.alpha or (0.0,))[: None if job.validation else 1]
        bags = [spread_bag(each, 0, self.settings.regions) for each in job.validation]
        targets = np.array([each.target for each in job.validation])
        trials = []
        for alpha, share in progress.parts(job.name, alphas):
            name = job.name if len(alphas) == 1 else f"{job.name}, α {alpha:g}"
            training = Training(name, self, learning, train, job.validation, alpha, job.checkpoints)
            network = both_stages(training, partial(self.new_network, backbone, 1, learning.outputs), share)
            network.alpha = alpha
            if not bags:
                return Trained([network])
            logits = np.array([self._logits(network, bag, share) for bag in bags])
            temperature = fit_temperature(learning, logits, targets)
            with device_lock(network.device):
                network.temperature.fill_(temperature)
            trials.append(Trained([network], *learning.validate(logits, targets)))
        return max(trials, key=lambda trial: (trial.accuracy, -trial.loss))

    def _logits(self, network: Network, bag: Bag, progress: Progress) -> np.ndarray:
        values = [each[None] for each in self.bag_outputs(network, bag, progress)]
        return outputs_of([network], values, [], self.pooling.name, in_bags=True).logits()[0]

    def new_optimiser(self, parameters: dict[str, nn.Parameter]) -> torch.optim.Optimizer:
        return torch.optim.SGD(parameters.values(), self.rate, momentum=0.9, fused=True)

    def augmented(self, example: Example) -> Example:
        scales = example.variants[0]
        if len(scales[0]) >= self.turn_below:
            return example
        return replace(example, variants=[[QuarterTurns(each) for each in scales]])

    def bags(self, examples: Sequence[Example], random: np.random.Generator) -> tuple[list[Bag], int]:
        """Each slide is shuffled into at most 50 bags of 100; a smaller slide gives one smaller bag."""
        bags = []
        for example in examples:
            scales = example.variants[0]
            rows = random.permutation(len(scales[0]))
            for index in range(min(MOST_BAGS, max(1, len(rows) // BAG))):
                bags.append(Bag(example, 0, [rows[index * BAG : (index + 1) * BAG]] * len(scales)))
        return bags, 1

    def begin_stage_two(
        self, network: Network, slides: list[Sequence[Example]], progress: Progress
    ) -> tuple[Network, list[Sequence[Example]]]:
        """The backbones are frozen now, so if their outputs fit on the disk they see each patch only once."""
        train, validation = slides
        spool = Spool()
        count = sum(len(each) for example in train for each in example.variants[0])
        fits = spool.has_room(4 * count * network.predictor.features)

        def extracted(example: Example, scales: Sequence[Instances], *, keep: bool) -> Example:
            lazy = [_Extracted(self, network, *each, progress) for each in enumerate(scales)]
            kept = [spool.keep(each[np.arange(len(each))]) if keep else each for each in lazy]
            return replace(example, variants=[kept])

        bags = [spread_bag(each, 0, BAG) for each in validation]
        validation = [extracted(b.example, [*map(b.read, range(len(b.rows)))], keep=True) for b in bags]
        train = [extracted(each, each.variants[0], keep=fits) for each in train]
        head = Network(
            [_Stored() for _ in network.extractors],
            network.predictor,
            mixed_precision=network.mixed_precision,
        )
        with device_lock(network.device):
            return head.to(network.device), [train, validation]

    def cost(self, sizes: np.ndarray, slides: int, backbone: Backbone, pass_seconds: float) -> np.ndarray:
        epochs = self.settings.epochs
        turned = np.minimum(np.where(sizes < self.turn_below, 4 * sizes, sizes), MOST_BAGS * BAG)
        trained = self.trained_on(slides) * turned.mean() * (epochs * STEP_IN_PASSES + 1)
        checked = (slides - self.trained_on(slides)) * (sizes + epochs * np.minimum(sizes, BAG) / 2).mean()
        weights = sum(each.numel() for each in backbone.network.parameters())
        runs = len(self.settings.scales) * len(self.settings.alpha or (0.0,))
        return runs * np.array([(trained + checked) * pass_seconds, 8 * weights])


class PatchBaseline(MsDaMil):
    """MS-DA-MIL's baseline without bags: 100 patches of any slides make a step."""

    def bags(self, examples: Sequence[Example], random: np.random.Generator) -> tuple[list[Bag], int]:
        return [*_single_patches(examples, random)], BAG


class Ecdedl(MsDaMil):
    """Batches of 16 augmented patches, and a class layer directly on the backbone."""

    rate = 1e-3
    reduce_to = None
    turn_below = 0

    def bags(self, examples: Sequence[Example], random: np.random.Generator) -> tuple[list[Bag], int]:
        patches = _single_patches(examples, random)
        return [replace(bag, augment_seed=int(random.integers(2**63))) for bag in patches], 16


def _single_patches(examples: Sequence[Example], random: np.random.Generator) -> Iterator[Bag]:
    for example in examples:
        for row in random.permutation(len(example.variants[0][0]))[: MOST_BAGS * BAG]:
            yield Bag(example, 0, [np.array([row])])


class _Stored(nn.Module):
    """Stands in for a frozen extractor whose outputs are already at hand."""

    def forward(self, h: Tensor) -> Tensor:
        return h.float()


@dataclass(frozen=True)
class _Extracted:
    """A frozen extractor's outputs, computed when they are read."""

    protocol: Protocol
    network: Network
    scale: int
    inputs: Instances
    progress: Progress

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray:
        dtype = torch.float16 if self.network.mixed_precision else torch.float32
        pieces = chunks(indices, self.protocol.rows_at_once(self.network.device), self.progress)
        h = []
        for rows in pieces:
            pixels = self.inputs[rows]
            with device_lock(self.network.device), torch.no_grad(), self.network.autocast():
                h.append(self.network.extract(self.scale, pixels).to("cpu", dtype))
        return torch.cat(h).numpy()
