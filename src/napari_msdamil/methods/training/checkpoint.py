"""The state of a long training run after each epoch, so that it can go on after an interruption."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from napari_msdamil.cache.eviction import added
from napari_msdamil.core.files import write_file
from napari_msdamil.core.keys import digest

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
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    content = save(tensors | {"checksum": _checksum(tensors)})
    write_file(path, content)
    added(len(content))


def resume(path: Path, modules: nn.Module, optimiser: torch.optim.Optimizer) -> list[list[float]]:
    """Restore the weights and SGD's momentum, and return the finished epochs' losses, if any are whole."""
    try:
        tensors = load_file(path)
    except (FileNotFoundError, SafetensorError):
        return []
    if not torch.equal(tensors.pop("checksum", torch.zeros(0)), _checksum(tensors)):
        return []
    modules.load_state_dict({name: tensors[f"weights.{name}"] for name in modules.state_dict()})
    for name, parameter in modules.named_parameters():
        if f"{MOMENTUM}.{name}" in tensors:
            optimiser.state[parameter][MOMENTUM] = torch.empty_like(parameter).copy_(
                tensors[f"{MOMENTUM}.{name}"]
            )
    return tensors["losses"].tolist()


def _checksum(tensors: dict[str, torch.Tensor]) -> torch.Tensor:
    hashed = digest(*(part for name in sorted(tensors) for part in (name, tensors[name].numpy())))
    return torch.tensor(list(hashed.encode()))
