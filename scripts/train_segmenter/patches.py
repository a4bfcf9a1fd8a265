"""The training patches, encoded once and kept in a folder, so that each fit takes little time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from compose import SHARES, Composer
from data import training_images
from torch import Tensor, nn

from napari_msdamil.core.files import atomic_file
from napari_msdamil.segmentation.network import (
    COMPONENTS,
    SIDE,
    TOKEN_CELLS,
    TOKEN_PIXELS,
    TOKEN_WIDTH,
    optical_density,
)
from napari_msdamil.segmentation.tokens import TokenEncoder

SHARD = 200
TOKENS = SIDE // TOKEN_PIXELS


@dataclass(frozen=True)
class Patches:
    """The network's inputs and each cell's allowed classes. `projection` made the components from tokens."""

    components: Tensor
    density: Tensor
    allowed: Tensor
    projection: nn.Linear


def encode(data: Path, folder: Path, count: int, device: torch.device) -> list[Path]:
    """Compose and encode the patches that `folder` lacks. Each depends on its number alone."""
    composer = cache(lambda: Composer(training_images(data)))
    encoder = TokenEncoder(device)
    cells = (TOKENS * TOKEN_CELLS,) * 2
    paths = [folder / f"shard{index:02}.npz" for index in range(count // SHARD)]
    for index, path in enumerate(paths):
        if path.exists():
            continue
        patches = [
            composer().patch(np.random.default_rng([0, index * SHARD + each])) for each in range(SHARD)
        ]
        pixels = np.stack([each.pixels for each in patches])
        with atomic_file(path) as draft, draft.open("wb") as file:
            np.savez(
                file,
                pixels=pixels,
                tokens=np.concatenate([encoder(each).half().cpu() for each in np.split(pixels, SHARD // 4)]),
                allowed=[
                    cv2.resize(each.allowed, cells, interpolation=cv2.INTER_NEAREST_EXACT) for each in patches
                ],
                sources=[[source in each.sources for source in SHARES] for each in patches],
                for_validation=[each.for_validation for each in patches],
            )
        print(f"Encoded {(index + 1) * SHARD} patches", flush=True)
    return paths


def load(paths: list[Path], without: list[str], *, validate: bool) -> Patches:
    """Leave out each patch with a piece of a source in `without` or, to `validate`, for validation."""

    def shards(name: str, among: list[Path] = paths) -> Iterator[Tensor]:
        for path in among:
            with np.load(path) as shard:
                left_out = shard["sources"][:, np.isin(list(SHARES), without)].any(axis=1)
                yield torch.from_numpy(shard[name][~(left_out | (validate & shard["for_validation"]))])

    sample = torch.cat([each.view(-1, TOKEN_WIDTH)[::11] for each in shards("tokens", paths[:5])])
    projection = _principal_components(sample.float())
    components = torch.cat([projection(each.float()).half() for each in shards("tokens")])
    density = torch.cat([optical_density(each).half() for each in shards("pixels")])
    return Patches(components.permute(0, 3, 1, 2), density, torch.cat(list(shards("allowed"))), projection)


def _principal_components(tokens: Tensor) -> nn.Linear:
    """Return the map to the first components, scaled halfway to equal variance and to a mean one of 1."""
    deviation, mean = torch.std_mean(tokens, dim=0)
    variances, axes = torch.linalg.eigh(torch.corrcoef(tokens.T))
    spreads = variances.flip(0)[:COMPONENTS].sqrt()
    projection = nn.Linear(TOKEN_WIDTH, COMPONENTS).requires_grad_(False)
    projection.weight[:] = (axes.flip(1)[:, :COMPONENTS] / (spreads * spreads.mean()).sqrt()).T / deviation
    projection.bias[:] = -projection.weight @ mean
    return projection
