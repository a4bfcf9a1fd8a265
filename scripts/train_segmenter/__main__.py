"""Train the starter segmenter: `python scripts/train_segmenter DATA OUT.safetensors`."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import augment
import data
import numpy as np
import torch
import typer
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import swa_utils

from napari_msdamil.encoding.device import choose_device, fast_dtype
from napari_msdamil.segmentation.network import CLASSES, Network

BATCH = 16
COLON_MPP, COLON_NOMINAL_MPP = 1.2, 0.5


def batches(folder: Path, without: dict[str, list[str]], seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield pixels and allowed classes. Colon comes at its real µm/px and at the one that its files state."""
    rng = np.random.default_rng(seed)
    carcinoma, benign = data.colon(folder)
    shares, sets, mpps = zip(
        (0.44, data.lung(folder, without["lung"]), 1.0),
        (0.16, data.breast(folder, without["breast"]), 0.5),
        (0.13, carcinoma, COLON_MPP),
        (0.11, carcinoma, COLON_NOMINAL_MPP),
        (0.07, benign, COLON_MPP),
        (0.09, benign, COLON_NOMINAL_MPP),
        strict=True,
    )
    areas = [np.array([source.box[2] * source.box[3] for source in each]) for each in sets]
    while True:
        crops = []
        for kind in rng.choice(len(sets), BATCH, p=shares):
            source = sets[kind][rng.choice(len(sets[kind]), p=areas[kind] / areas[kind].sum())]
            pixels, allowed = augment.crop(source, mpps[kind], rng)
            crops.append((augment.rescan(augment.restain(pixels, rng), rng), allowed))
        pixels, allowed = map(np.stack, zip(*crops, strict=True))
        augment.cut_mix(pixels, allowed, rng)
        yield torch.from_numpy(pixels).permute(0, 3, 1, 2).float(), torch.from_numpy(allowed)


def partial_label_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Return the mean of -log P(one of the cell's allowed classes), over cells that have a label."""
    bits = 1 << torch.arange(CLASSES, device=logits.device).view(-1, 1, 1)
    kept = logits.masked_fill(allowed[:, None] & bits == 0, -torch.inf)
    return (logits.logsumexp(1) - kept.logsumexp(1))[allowed != data.UNKNOWN].mean()


def fit(stream: Iterator[tuple[Tensor, Tensor]], steps: int, device: torch.device) -> Network:
    """Fine-tune from ImageNet, and return a running mean of the weights."""
    network = Network(pretrained=True).to(device, memory_format=torch.channels_last)
    decoder = [value for name, value in network.named_parameters() if not name.startswith("backbone")]
    groups = [{"params": network.backbone.parameters()}, {"params": decoder}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [4e-4, 2e-3], total_steps=steps, pct_start=0.05)
    running_mean = swa_utils.get_ema_multi_avg_fn(1 - min(10 / steps, 1))
    mean = swa_utils.AveragedModel(network, multi_avg_fn=running_mean, use_buffers=True)
    narrow = fast_dtype(device) == torch.bfloat16  # float16 would need loss scaling
    losses = []
    for step, (pixels, allowed) in zip(range(1, steps + 1), stream, strict=False):
        with torch.autocast(device.type, torch.bfloat16, enabled=narrow):
            logits = network(pixels.to(device))
        loss = partial_label_loss(logits.float(), allowed.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        mean.update_parameters(network)
        losses.append(loss.item())
        if step % 50 == 0:
            print(
                f"step {step}: loss {np.mean(losses[-50:]):.3f}, {time.process_time():.0f} CPU s", flush=True
            )
    return mean.module


def main(
    folder: Annotated[Path, typer.Argument(metavar="DATA", help="Holds tumor_stroma/ and colon/.")],
    out: Path,
    steps: int = 3200,
    seed: int = 0,
    device: str = "auto",
    validate: Annotated[bool, typer.Option(help="Also leave out the images used for choices.")] = False,
) -> None:
    """Train without the test images. The file names the images on which it is to be scored."""
    torch.manual_seed(seed)
    scored = data.VALIDATION if validate else data.TEST
    without = {organ: names + scored[organ] for organ, names in data.TEST.items()}
    network = fit(batches(folder, without, seed), steps, choose_device(device))
    weights = {
        name: (value.half() if value.is_floating_point() else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    save_file(weights, out, {"held_out": json.dumps(scored), "steps": str(steps), "seed": str(seed)})


if __name__ == "__main__":
    typer.run(main)
