"""Train the starter segmenter: `python scripts/train_segmenter DATA TOKENS OUT.safetensors`."""

import json
from pathlib import Path
from typing import Annotated

import data
import numpy as np
import patches
import torch
import typer
from compose import Composer
from fitting import fit_head, fit_resnet
from safetensors.torch import save_file

from napari_msdamil.encoding.device import choose_device
from napari_msdamil.segmentation.network import Network


def main(
    folder: Annotated[Path, typer.Argument(metavar="DATA", help="Holds the labelled sets.")],
    tokens: Annotated[Path, typer.Argument(help="A folder in which the encoded patches are kept.")],
    out: Path,
    head_steps: int = 2000,
    resnet_steps: int = 3000,
    seed: int = 0,
    device: str = "auto",
    without: Annotated[list[str] | None, typer.Option(help="A source to leave out entirely.")] = None,
    validate: Annotated[bool, typer.Option(help="Also leave out the images used for choices.")] = False,
) -> None:
    """Train without the test images. The file names the images on which it is to be scored."""
    chosen = choose_device(device)
    without = without or []
    torch.manual_seed(seed)
    images = data.training_images(folder)
    encoded = patches.load(patches.encode(Composer(images), tokens, chosen), without, validate=validate)
    head = fit_head(encoded, head_steps, np.random.default_rng(seed), chosen)
    kept = [each for each in images if each.source not in without and not (validate and each.for_validation)]
    resnet = fit_resnet(Composer(kept), resnet_steps, np.random.default_rng([2, seed]), chosen)
    weights = {
        name: (value.half() if value.is_floating_point() else value).cpu().contiguous()
        for name, value in Network(head, resnet).state_dict().items()
    }
    recipe = {
        "held_out": data.VALIDATION if validate else data.TEST,
        "without": without,
        "head_steps": head_steps,
        "resnet_steps": resnet_steps,
        "seed": seed,
    }
    save_file(weights, out, {name: json.dumps(value) for name, value in recipe.items()})


if __name__ == "__main__":
    typer.run(main)
