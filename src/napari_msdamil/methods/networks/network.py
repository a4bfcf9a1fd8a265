"""One fold's network: a feature extractor for each scale, and one predictor over all of them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from napari_msdamil.encoding.device import device_lock, fast_dtype
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.pooling.readout import Readout


class Network(nn.Module):
    """`temperature` divides the slide's logits, and then any `shift` is added to them.

    `name` is the kind of head that it is, and `alpha` the strength of the adversary that it was trained with.
    """

    name: ClassVar[str] = "network"
    alpha = 0.0
    temperature: Tensor
    shift: Tensor | None

    def __init__(
        self, extractors: Sequence[nn.Module], predictor: Any, *, mixed_precision: bool = False
    ) -> None:
        super().__init__()
        self.extractors = nn.ModuleList(extractors)
        self.predictor = predictor
        self.mixed_precision = mixed_precision
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("shift", None)

    def recalibrate(self, gain: float, bias: np.ndarray) -> None:
        """From now on give `gain` times the slide's logits, plus `bias`."""
        shift = torch.as_tensor(bias, dtype=torch.float32, device=self.device)
        self.shift = shift if self.shift is None else shift + gain * self.shift
        self.temperature /= gain

    @property
    def readout(self) -> Readout | None:
        return getattr(self.predictor, "readout", None)

    @property
    def device(self) -> torch.device:
        return self.temperature.device

    def move_to(self, device: torch.device) -> None:
        with device_lock(self.device), device_lock(device):
            self.to(device)

    def read_temperature(self) -> float:
        with device_lock(self.device):
            return float(self.temperature)

    def autocast(self) -> AbstractContextManager[object]:
        """Compute in bfloat16 if that is allowed and the hardware has it: it needs no loss scaling."""
        native = fast_dtype(self.device) == torch.bfloat16 or (
            self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed_precision and native)

    def extract(self, scale: int, inputs: np.ndarray) -> Tensor:
        """Return h for features or pixels at the scale with this index."""
        return self.extractors[scale](torch.from_numpy(inputs).to(self.device))

    def outputs(self, scale: int, inputs: np.ndarray) -> Tensor:
        """Return the columns of `Outputs.values` for each instance, on the CPU."""
        with device_lock(self.device), torch.inference_mode(), self.autocast():
            return self.predictor(self.extract(scale, inputs)).cpu()


def outputs_of(
    networks: Sequence[Network],
    values: Sequence[np.ndarray],
    shares: Sequence[np.ndarray],
    pooling: str,
    *,
    in_bags: bool,
) -> Outputs:
    """Return what some networks gave at each scale, with all that is needed to pool it but its places."""
    readouts = [readout for network in networks if (readout := network.readout)]
    shifts = [None if each.shift is None else each.shift.tolist() for each in networks]
    zeros = next(([0.0] * len(each) for each in shifts if each), None)
    return Outputs(
        grids=[],
        values=values,
        temperatures=[network.read_temperature() for network in networks],
        weight=1.0,
        pooling=pooling,
        in_bags=in_bags,
        shifts=[each or zeros for each in shifts] if zeros else [],
        readouts=readouts,
        shares=shares if readouts else (),
    )
