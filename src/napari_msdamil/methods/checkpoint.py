"""The state of a long training run after each epoch, so that it can go on after an interruption."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from napari_msdamil.core.files import atomic_file

MOMENTUM = "momentum_buffer"


def save_checkpoint(
    path: Path, modules: nn.Module, optimiser: torch.optim.Optimizer, losses: list[list[float]]
) -> None:
    """`losses` has each finished epoch's training and validation loss."""
    tensors = {f"weights.{name}": tensor for name, tensor in modules.state_dict().items()}
    for name, parameter in modules.named_parameters():
        if parameter in optimiser.state:
            tensors[f"{MOMENTUM}.{name}"] = optimiser.state[parameter][MOMENTUM]
    tensors["losses"] = torch.tensor(losses, dtype=torch.float64)
    with atomic_file(path) as draft:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, draft)


def resume(path: Path, modules: nn.Module, optimiser: torch.optim.Optimizer) -> list[list[float]]:
    """Restore the weights and SGD's momentum, and return the finished epochs' losses; none without a file."""
    try:
        tensors = load_file(path)
    except (FileNotFoundError, SafetensorError):
        return []
    modules.load_state_dict({name: tensors[f"weights.{name}"] for name in modules.state_dict()})
    for name, parameter in modules.named_parameters():
        if f"{MOMENTUM}.{name}" in tensors:
            optimiser.state[parameter][MOMENTUM] = torch.empty_like(parameter).copy_(
                tensors[f"{MOMENTUM}.{name}"]
            )
    return tensors["losses"].tolist()
