"""Train the network that tells tissue from ink and dirt: `python -m scripts.train_artefacts ../shared/data`.

The tissue is real, from the openly licensed sets. All ink and dirt is synthetic.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.numpy import save_file
from torch import nn

from napari_msdamil.tissues.artefacts import marked_cells
from napari_msdamil.tissues.augment import recompress
from napari_msdamil.tissues.classifier import CLASSES, WEIGHTS, describe, typical_stain
from napari_msdamil.tissues.detection import stained_cells

from .marks import dirt, pen
from .sections import SHAPE, Rng, read_sources, section, spread

TISSUE, INK, DIRT, UNCLEAR = range(4)
SCENES, HELD_OUT = 2000, 100
SAMPLES = {TISSUE: 260, INK: 130, DIRT: 110}
"""Squares of each class from one scene. Tissue has most, since to lose it is the worse error."""
WIDTHS, EPOCHS, BATCH = (64, 32), 14, 1024


def scene(rng: Rng, sources: list[list[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels of a piece of a slide with white glass, and the class of each cell."""
    density, outline = section(rng, sources)
    if rng.random() < 0.06:
        density, outline = 0 * density, 0 * outline
    bare = cv2.dilate(outline, np.ones((3, 3), np.uint8)) == 0
    classes = np.where(outline > 0.5, TISSUE, UNCLEAR).astype(np.uint8)
    if rng.random() < 0.5:
        added = dirt(rng)
        classes[bare & (added.max(axis=2) > 0.03)] = DIRT
        classes[~bare & (added.max(axis=2) > 0.4)] = UNCLEAR
        density += added
    if rng.random() < 0.6:
        added = pen(rng)
        darkness = added.max(axis=2)
        classes[darkness > 0.1] = UNCLEAR
        classes[darkness > np.where(bare, 0.05, 0.45)] = INK
        density += added
    return _scanned(rng, density), classes


def _scanned(rng: Rng, density: np.ndarray) -> np.ndarray:
    flare = rng.uniform(0, 0.08)
    light = 255 * (flare + (1 - flare) * np.exp(-density))
    coarser = spread(rng, 1.2, 3) if rng.random() < 0.35 else 1
    light = cv2.resize(light, None, fx=1 / coarser, fy=1 / coarser, interpolation=cv2.INTER_AREA)
    light += spread(rng, 0.1, 1.5) * rng.standard_normal(light.shape, np.float32)
    pixels = light.round().clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        pixels = recompress(pixels, int(rng.integers(70, 96)))
    return cv2.resize(pixels, SHAPE, interpolation=cv2.INTER_CUBIC)


def examples(seed: int, sources: list[list[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and classes of some squares of one scene."""
    rng = np.random.default_rng(seed)
    pixels, classes = scene(rng, sources)
    marked = marked_cells(stained_cells(pixels), pixels)
    if not marked.any():
        return examples(seed + SCENES, sources)
    squares, features = describe(pixels, marked, typical_stain(pixels, marked))
    classes = classes[::2, ::2][squares]
    rows = np.concatenate([rng.permutation(np.flatnonzero(classes == c))[:n] for c, n in SAMPLES.items()])
    return features[rows], classes[rows]


def fit(features: np.ndarray, classes: np.ndarray) -> nn.Sequential:
    """Return a network that takes the features as they are: their scaling is folded into its first layer."""
    torch.manual_seed(0)
    mean, scale = torch.tensor(features.mean(axis=0)), torch.tensor(features.std(axis=0))
    inputs, targets = (torch.tensor(features) - mean) / scale, torch.tensor(classes).long()
    first = nn.Linear(len(mean), WIDTHS[0])
    network = nn.Sequential(
        first, nn.ReLU(), nn.Linear(*WIDTHS), nn.ReLU(), nn.Linear(WIDTHS[1], len(CLASSES))
    )
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    steps = EPOCHS * len(inputs) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(inputs), (BATCH,))
        noisy = inputs[rows] + 0.1 * torch.randn(BATCH, len(mean))
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(noisy), targets[rows]).backward()
        optimiser.step()
        schedule.step()
    network.requires_grad_(False)
    first.weight /= scale
    first.bias -= first.weight @ mean
    return network


def main(data: Path) -> None:
    sources = read_sources(data)
    scenes = [examples(seed, sources) for seed in range(SCENES)]
    network = fit(*map(np.concatenate, zip(*scenes[HELD_OUT:], strict=True)))
    features, classes = map(np.concatenate, zip(*scenes[:HELD_OUT], strict=True))
    called = network(torch.tensor(features)).argmax(dim=1).numpy()
    for index, name in enumerate(CLASSES):
        shares = np.bincount(called[classes == index], minlength=len(CLASSES)) / (classes == index).sum()
        print(f"In held-out scenes, {name} is called {CLASSES}: {shares.round(3)}")
    weights = {}
    for index, layer in enumerate(network[::2]):
        weights[f"weight{index}"] = layer.weight.T.contiguous().numpy()
        weights[f"bias{index}"] = layer.bias.numpy()
    save_file(weights, WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
