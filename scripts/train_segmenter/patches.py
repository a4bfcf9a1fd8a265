"""The training patches, encoded once and kept in a folder, so that each fit takes little time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from compose import SHARES, Composer, Patch
from torch import Tensor, nn

from napari_msdamil.core.files import atomic_file
from napari_msdamil.segmentation.network import COMPONENTS, TOKEN_WIDTH
from napari_msdamil.segmentation.tokens import TokenEncoder

SHARD = 200
SHARDS = {"mixed": 17, "outlined": 5}
"""How many shards there are of each kind of patch that `Composer` makes."""


@dataclass(frozen=True)
class Patches:
    """The head's inputs and each cell's allowed classes. `projection` made the components from tokens."""

    components: Tensor
    allowed: Tensor
    projection: nn.Linear


def encode(composer: Composer, folder: Path, device: torch.device) -> list[Path]:
    """Compose and encode the patches that `folder` lacks. Each depends on its kind and number alone."""
    encoder = TokenEncoder(device)
    paths = []
    for seed, (kind, count) in enumerate(SHARDS.items()):
        for index in range(count):
            paths.append(folder / f"{kind}{index:02}.npz")
            if not paths[-1].exists():
                rngs = (np.random.default_rng([seed, index * SHARD + each]) for each in range(SHARD))
                _write_shard(paths[-1], [getattr(composer, kind)(rng) for rng in rngs], encoder)
                print(f"Encoded {len(paths) * SHARD} patches", flush=True)
    return paths


def _write_shard(path: Path, patches: list[Patch], encoder: TokenEncoder) -> None:
    batches = np.split(np.stack([each.pixels for each in patches]), SHARD // 4)
    with atomic_file(path) as draft, draft.open("wb") as file:
        np.savez(
            file,
            tokens=np.concatenate([encoder(each).half().cpu() for each in batches]),
            allowed=[each.allowed_in_cells for each in patches],
            sources=[[source in each.sources for source in SHARES] for each in patches],
            for_validation=[each.for_validation for each in patches],
        )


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
    return Patches(components.permute(0, 3, 1, 2), torch.cat(list(shards("allowed"))), projection)


def _principal_components(tokens: Tensor) -> nn.Linear:
    """Return the map to the first components, scaled halfway to equal variance and to a mean one of 1."""
    deviation, mean = torch.std_mean(tokens, dim=0)
    variances, axes = torch.linalg.eigh(torch.corrcoef(tokens.T))
    spreads = variances.flip(0)[:COMPONENTS].sqrt()
    projection = nn.Linear(TOKEN_WIDTH, COMPONENTS).requires_grad_(False)
    projection.weight[:] = (axes.flip(1)[:, :COMPONENTS] / (spreads * spreads.mean()).sqrt()).T / deviation
    projection.bias[:] = -projection.weight @ mean
    return projection
