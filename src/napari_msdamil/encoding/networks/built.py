"""What building a network gives, whichever library built it."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_msdamil.encoding.table import Normalisation


@dataclass(frozen=True, eq=False)
class Built:
    """`recipe` has what changes the features but not the `weights`: architecture, pooling and the like."""

    network: nn.Module
    architecture: str
    normalisation: Normalisation
    weights: Iterable[Tensor]
    recipe: tuple[object, ...]


class PoolTokens(nn.Module):
    """The class token and, if asked, after it the mean of the patch tokens, which follow `prefix` others."""

    def __init__(self, prefix: int, *, with_mean: bool) -> None:
        super().__init__()
        self.prefix = prefix
        self.with_mean = with_mean

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.with_mean:
            return tokens[:, 0]
        return torch.cat([tokens[:, 0], tokens[:, self.prefix :].mean(dim=1)], dim=1)


def refuse_misfit(missing: Iterable[str], unexpected: Iterable[str], architecture: str) -> None:
    """Weights that fit only in part would silently compute another network."""
    for name in sorted(missing):
        raise ValueError(f"it has no {name}, so it is not for {architecture}")
    for name in sorted(unexpected):
        raise ValueError(f"it has {name}, which {architecture} lacks")
