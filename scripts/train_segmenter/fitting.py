"""The training of the two members."""

from collections.abc import Callable

import numpy as np
import torch
from compose import Composer
from patches import Patches
from torch import Tensor, nn

from napari_msdamil.encoding.device import fast_dtype
from napari_msdamil.segmentation.network import (
    CLASSES,
    RESNET_STRIDE,
    TOKENS,
    ResNetDecoder,
    TokenHead,
    for_resnet,
)

HEAD_BATCH, CROP_TOKENS = 16, 12
RESNET_BATCH, TRIMMED_CELLS = 12, 4

Batch = tuple[Tensor, Tensor]


def fit_head(every: Patches, steps: int, rng: np.random.Generator, device: torch.device) -> TokenHead:
    """Train on crops of the encoded patches, turned and mirrored."""

    def batch() -> Batch:
        rows = torch.from_numpy(rng.integers(len(every.allowed), size=HEAD_BATCH))
        corner = rng.integers(TOKENS - CROP_TOKENS + 1, size=2)
        turns = int(rng.integers(4))
        mirrored = [-1] * int(rng.integers(2))

        def crop(maps: Tensor) -> Tensor:
            step = maps.shape[-1] // TOKENS
            down, across = (slice(start * step, (start + CROP_TOKENS) * step) for start in corner)
            return maps[..., down, across][rows].rot90(turns, (-2, -1)).flip(mirrored)

        return crop(every.components).float(), crop(every.allowed)

    head = TokenHead()
    head.components = every.projection
    _fit(head, {head: 5e-3}, 0.1, batch, steps, device)
    return head


def fit_resnet(
    composer: Composer, steps: int, rng: np.random.Generator, device: torch.device
) -> ResNetDecoder:
    """Train from ImageNet's weights, on ever new patches."""

    def trimmed(maps: Tensor, margin: int) -> Tensor:
        return maps[..., margin:-margin, margin:-margin]

    def batch() -> Batch:
        patches = [kind(rng) for kind in [composer.mixed, composer.outlined] * (RESNET_BATCH // 2)]
        pixels = for_resnet(torch.from_numpy(np.stack([each.pixels for each in patches])))
        allowed = torch.from_numpy(np.stack([each.allowed_in_cells for each in patches]))
        return trimmed(pixels, TRIMMED_CELLS * RESNET_STRIDE), trimmed(allowed, TRIMMED_CELLS)

    resnet = ResNetDecoder(pretrained=True)
    decoder = nn.ModuleList([resnet.lateral, resnet.merge, resnet.head])
    _fit(resnet, {resnet.backbone: 5e-4, decoder: 3e-3}, 0.05, batch, steps, device)
    return resnet


def partial_label_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Return the mean of -log P(one of the cell's allowed classes)."""
    bits = 1 << torch.arange(CLASSES, device=logits.device).view(-1, 1, 1)
    kept = logits.masked_fill(allowed[:, None] & bits == 0, -1e4)
    return (logits.logsumexp(1) - kept.logsumexp(1)).mean()


def _fit(
    member: nn.Module,
    rates: dict[nn.Module, float],
    decay: float,
    batch: Callable[[], Batch],
    steps: int,
    device: torch.device,
) -> None:
    """`rates` has the highest learning rate of each part of the member."""
    member.to(device, memory_format=torch.channels_last)
    groups = [{"params": part.parameters()} for part in rates]
    optimiser = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [*rates.values()], steps, pct_start=0.1)
    losses = []
    for step in range(1, steps + 1):
        inputs, allowed = batch()
        with torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16):
            logits, _ = member(inputs.to(device, memory_format=torch.channels_last))
        loss = partial_label_loss(logits.float(), allowed.to(device))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(member.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"{type(member).__name__}, step {step}: loss {np.mean(losses[-100:]):.3f}", flush=True)
