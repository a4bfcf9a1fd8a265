"""Train the starter segmenter: `python scripts/train_segmenter DATA TOKENS OUT.safetensors`."""

import json
from pathlib import Path
from typing import Annotated

import data
import numpy as np
import patches
import torch
import typer
from safetensors.torch import save_file
from torch import Tensor

from napari_msdamil.encoding.device import choose_device
from napari_msdamil.segmentation.network import CLASSES, Network

BATCH, CROP_TOKENS = 16, 12


def batch(every: patches.Patches, rng: np.random.Generator) -> list[Tensor]:
    """Return the components, density and allowed classes of some crops, turned and mirrored."""
    rows = torch.from_numpy(rng.integers(len(every.allowed), size=BATCH))
    corner = rng.integers(patches.TOKENS - CROP_TOKENS + 1, size=2)
    turns = int(rng.integers(4))
    mirrored = [-1] * int(rng.integers(2))

    def crop(maps: Tensor) -> Tensor:
        step = maps.shape[-1] // patches.TOKENS
        down, across = (slice(start * step, (start + CROP_TOKENS) * step) for start in corner)
        return maps[..., down, across][rows].rot90(turns, (-2, -1)).flip(mirrored)

    inputs = [crop(each).float() for each in (every.components, every.density)]
    return [*(each.contiguous(memory_format=torch.channels_last) for each in inputs), crop(every.allowed)]


def partial_label_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Return the mean of -log P(one of the cell's allowed classes)."""
    bits = 1 << torch.arange(CLASSES, device=logits.device).view(-1, 1, 1)
    kept = logits.masked_fill(allowed[:, None] & bits == 0, -1e4)
    return (logits.logsumexp(1) - kept.logsumexp(1)).mean()


def fit(every: patches.Patches, steps: int, seed: int, device: torch.device) -> Network:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = Network().to(device, memory_format=torch.channels_last)
    network.components = every.projection
    trained = [each for each in network.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(trained, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps, pct_start=0.1)
    losses = []
    for step in range(1, steps + 1):
        components, density, allowed = (each.to(device) for each in batch(every, rng))
        loss = partial_label_loss(network(components, density)[0], allowed)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0:
            print(f"Step {step}: loss {np.mean(losses[-200:]):.3f}", flush=True)
    return network


def main(
    folder: Annotated[Path, typer.Argument(metavar="DATA", help="Holds the labelled sets.")],
    tokens: Annotated[Path, typer.Argument(help="A folder in which the encoded patches are kept.")],
    out: Path,
    count: Annotated[int, typer.Option(help="How many patches to compose.")] = 3400,
    steps: int = 2400,
    seed: int = 0,
    device: str = "auto",
    without: Annotated[list[str] | None, typer.Option(help="A source to leave out entirely.")] = None,
    validate: Annotated[bool, typer.Option(help="Also leave out the images used for choices.")] = False,
) -> None:
    """Train without the test images. The file names the images on which it is to be scored."""
    chosen = choose_device(device)
    every = patches.load(patches.encode(folder, tokens, count, chosen), without or [], validate=validate)
    weights = {
        name: (value.half() if value.is_floating_point() else value).cpu().contiguous()
        for name, value in fit(every, steps, seed, chosen).state_dict().items()
    }
    recipe = {
        "held_out": data.VALIDATION if validate else data.TEST,
        "without": without or [],
        "patches": count,
        "steps": steps,
        "seed": seed,
    }
    save_file(weights, out, {name: json.dumps(value) for name, value in recipe.items()})


if __name__ == "__main__":
    typer.run(main)
