"""One fold's network: a feature extractor for each scale, and one predictor over all of them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn

from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.device import fast_dtype
from napari_msdamil.methods.networks.attention import EvidencePredictor, Predictor
from napari_msdamil.methods.networks.extractors import Adapter, Tuned
from napari_msdamil.methods.settings import Settings


class Network(nn.Module):
    """`temperature` divides the slide's logits; it is fitted on validation patients."""

    temperature: Tensor

    def __init__(
        self, extractors: Sequence[nn.Module], predictor: Predictor | EvidencePredictor, settings: Settings
    ) -> None:
        super().__init__()
        self.extractors, self.predictor, self.settings = nn.ModuleList(extractors), predictor, settings
        self.register_buffer("temperature", torch.ones(()))

    @property
    def device(self) -> torch.device:
        return self.temperature.device

    def autocast(self) -> AbstractContextManager[object]:
        """Compute a trained backbone in bfloat16 where the hardware has it: that needs no loss scaling."""
        device = self.device
        native = fast_dtype(device) == torch.bfloat16 or (
            device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        enabled = native and self.settings.reads_pixels and self.settings.precision == "auto"
        return torch.autocast(device.type, torch.bfloat16, enabled=enabled)

    def extract(self, scale: int, inputs: np.ndarray) -> Tensor:
        """Return h for features or pixels at the scale with this index."""
        return self.extractors[scale](torch.from_numpy(inputs).to(self.device))

    def outputs(self, scale: int, inputs: np.ndarray) -> Tensor:
        """Return the attention logit and class logits of each instance, on the CPU."""
        with torch.inference_mode(), self.autocast():
            return self.predictor(self.extract(scale, inputs)).cpu()


class Stored(nn.Module):
    """Stands in for a frozen extractor whose outputs are already at hand."""

    def forward(self, h: Tensor) -> Tensor:
        return h.float()


def new_extractor(settings: Settings, source: Backbone | int) -> Adapter | Tuned:
    """`source` is the backbone to train, or the width of the frozen features."""
    if isinstance(source, int):
        return Adapter(source)
    whole_bags = settings.recipe.pooling == "attention"
    return Tuned(source, settings.patch_size, settings.finetune, whole_bags=whole_bags)


def new_predictor(settings: Settings, features: int, classes: int) -> Predictor | EvidencePredictor:
    if not settings.reads_pixels:
        return EvidencePredictor(features, classes)
    return Predictor(features, None if settings.recipe.pooling == "mean" else 512, classes)
