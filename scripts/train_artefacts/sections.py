"""Synthetic sections in cells of 8 µm, quilted from real tissue. Images are optical densities."""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from napari_msdamil import open_slide
from napari_msdamil.demo.anatomy import smooth_noise

SIDE = 320
SHAPE = SIDE, SIDE
HEMATOXYLIN, EOSIN, DAB = np.array([[0.6, 0.75, 0.3], [0.15, 0.93, 0.35], [0.3, 0.57, 0.78]], np.float32)
UNMIX = np.linalg.pinv(np.stack([HEMATOXYLIN, EOSIN]))
KATHER_SLIDES = ("k01", "k03", "k05")
"""The other three are kept for measuring."""
Rng = np.random.Generator


def read_sources(data: Path) -> list[list[np.ndarray]]:
    """Return the images of each openly licensed set, at 4 µm/px."""
    with (data / "colon" / "tune.csv").open(encoding="utf-8") as table:
        colon = [data / "colon" / row["slide"] for row in csv.DictReader(table)]
    sets = data / "tumor_stroma"
    mosaics = [_read(data / "tissue_classes" / f"{name}.tiff", 0.5) for name in KATHER_SLIDES]
    return [
        [_read(path, 1.0) for path in colon[::2]],
        [_read(path, 1.0) for path in sorted(sets.glob("lung/images/*"))],
        [_read(path, 1.0) for path in sorted(sets.glob("lymph_node/*.tiff"))],
        [_read(path, 0.5) for path in sorted([*sets.glob("breast/images/*"), *sets.glob("oral/*.tiff")])],
        [band for each in mosaics for band in np.array_split(each, len(each) // 75)],
    ]


def _read(path: Path, mpp: float) -> np.ndarray:
    slide = open_slide(path, mpp)
    pixels = slide.thumbnail(round(max(slide.extent) / 4))[0]
    white = np.maximum(np.percentile(pixels, 99, axis=(0, 1)), 232)
    density = np.log(white / pixels.clip(4)).clip(0).astype(np.float32)
    left, top, right, bottom = Image.fromarray(density.max(axis=2) > 0.1).getbbox() or (0, 0, None, None)
    return density[top:bottom, left:right]


def noise(rng: Rng, grain: float) -> np.ndarray:
    return smooth_noise(rng, SHAPE, grain)


def spread(rng: Rng, low: float, high: float) -> float:
    """Return a number between two, as likely in each doubling."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blobs(rng: Rng, grain: float, level: float) -> np.ndarray:
    """Return shapes with ragged edges, as 0 to 1. A higher `level` gives fewer."""
    return ((noise(rng, grain) + 0.2 * noise(rng, grain / 4) + 0.04 * noise(rng, 3) - level) * 25).clip(0, 1)


def dyed(amount: np.ndarray, dye: np.ndarray) -> np.ndarray:
    return amount[..., None] * np.asarray(dye, np.float32)


def mixed(under: np.ndarray, over: np.ndarray, share: np.ndarray) -> np.ndarray:
    return under + (over - under) * share[..., None]


def section(rng: Rng, sources: list[list[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Return a section's optical density, and its share of each cell."""
    images = sources[rng.integers(len(sources))]
    density = _texture(rng, images)
    for _ in range(rng.integers(3)):
        density = mixed(density, _texture(rng, images), blobs(rng, spread(rng, 20, 120), 0.3))
    if rng.random() < 0.15:  # sheets of small cells, as in a lymphoma, are nearly even at low power
        density += (density.mean(axis=(0, 1)) - density) * rng.uniform(0.4, 0.8)
    density *= np.exp(rng.uniform(0, 0.3) * noise(rng, spread(rng, 15, 100)))[..., None]
    outline = blobs(rng, spread(rng, 25, 220), rng.uniform(-1.2, 0.8))
    if rng.random() < 0.15:
        outline = np.zeros(SHAPE, np.float32)
        top, left = rng.integers(0, 200, 2)
        outline[top : top + int(spread(rng, 5, 200)), left : left + int(spread(rng, 30, 300))] = 1
    inner = cv2.erode(outline, np.ones((7, 7), np.uint8))
    if rng.random() < 0.3:
        density = mixed(density, _fat(rng), blobs(rng, 100, rng.uniform(-0.7, 0.7)))
    if rng.random() < 0.3:
        density = mixed(density, _pool(rng), inner * blobs(rng, spread(rng, 10, 80), rng.uniform(0, 1)))
    density = _as_he(rng, density, outline) if rng.random() < 0.6 else _other_stain(rng, density)
    if rng.random() < 0.2:
        density += _margin_ink(rng, outline)
    density *= outline[..., None]
    if rng.random() < 0.12:
        density = cv2.GaussianBlur(density, (0, 0), spread(rng, 0.5, 2))
    return density, outline


def _texture(rng: Rng, images: list[np.ndarray]) -> np.ndarray:
    image = images[rng.integers(len(images))]
    zoom = spread(rng, 0.2, 0.9)
    light = cv2.resize(np.exp(-image), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    move = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(0, 360), 1)
    turned = cv2.warpAffine(light, move, SHAPE, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return -np.log(turned)


def _fat(rng: Rng) -> np.ndarray:
    centres = rng.random(SHAPE) > spread(rng, 0.008, 0.04)
    owners = cv2.distanceTransformWithLabels(centres.view(np.uint8), cv2.DIST_L2, 3)[1].astype(np.float32)
    walls = cv2.morphologyEx(owners, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    amount = walls * np.exp(0.6 * noise(rng, 2)) * spread(rng, 0.08, 0.4)
    return dyed(amount, EOSIN + rng.uniform(0.1, 1) * HEMATOXYLIN)


def _pool(rng: Rng) -> np.ndarray:
    """Colloid, mucin or oedema."""
    amount = spread(rng, 0.08, 0.7) * np.exp(
        0.15 * noise(rng, 12) + spread(rng, 0.02, 0.25) * noise(rng, 1.5)
    )
    share = rng.random()
    return dyed(amount, share * EOSIN + (1 - share) * HEMATOXYLIN)


def _as_he(rng: Rng, density: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Another laboratory's H&E, at times with haemorrhage."""
    stains = np.stack([HEMATOXYLIN, EOSIN])
    other = (stains + rng.normal(0, 0.06, (2, 3))) * np.exp(rng.normal(0, 0.25, (2, 1)))
    density = density + density @ (UNMIX @ (other - stains)).astype(np.float32)
    if rng.random() < 0.3:
        amount = spread(rng, 0.7, 1.8) * np.exp(
            spread(rng, 0.08, 0.3) * noise(rng, 1.2) + 0.15 * noise(rng, 8)
        )
        blood = dyed(amount, [rng.uniform(0.08, 0.3), 1, rng.uniform(0.45, 0.85)]) + 0.15 * density
        density = mixed(density, blood, outline * blobs(rng, spread(rng, 8, 70), rng.uniform(0.3, 1.3)))
    return density.clip(0) * (spread(rng, 0.15, 0.6) if rng.random() < 0.25 else spread(rng, 0.6, 1.4))


def _other_stain(rng: Rng, density: np.ndarray) -> np.ndarray:
    """IHC, or a special stain of any colours. The second dye is taken up in some parts only."""
    amount = density.mean(axis=2)
    amount /= max(amount.mean(), 0.3)
    if rng.random() < 0.6:
        first = (np.array([0.7, 0.63, 0.3]) + rng.normal(0, 0.05, 3)) * spread(rng, 0.12, 0.8)
        second = (DAB + rng.normal(0, 0.04, 3)) * spread(rng, 0.3, 2)
    else:
        first, second = (
            rng.permutation([0.15, rng.uniform(0.2, 1), 1]) * spread(rng, 0.3, 1.6) for _ in "12"
        )
    where = (noise(rng, spread(rng, 6, 90)) + 0.4 * noise(rng, 2) - rng.uniform(-1, 2.5)).clip(0, 1)
    return mixed(dyed(amount, first), dyed(amount * np.exp(0.25 * noise(rng, 1.5)), second), where)


def _margin_ink(rng: Rng, outline: np.ndarray) -> np.ndarray:
    """The surgeon's ink is a thin, grainy crust on the tissue's edge."""
    rim = outline - cv2.erode(outline, np.ones((2 * rng.integers(1, 8) + 1,) * 2, np.uint8))
    amount = rim * blobs(rng, 80, 0) * (0.7 + 0.6 * noise(rng, 1.5)).clip(0)
    return dyed(amount, rng.uniform(0.1, 1, 3) * spread(rng, 0.6, 2.5))
