"""Random crops, with changes of scale, stain and focus."""

import cv2
import numpy as np
from data import UNKNOWN, Source
from skimage.color import hed_from_rgb, rgb_from_hed

from napari_msdamil.segmentation.network import SCALE, STRIDE

CROP = 160
LEVELS = np.arange(256, dtype=np.float32)
DENSITY = -np.log((LEVELS + 1) / 256)


def crop(source: Source, mpp: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return turned, mirrored and rescaled pixels, white off the image, and each cell's allowed classes."""
    step = (
        SCALE / mpp * np.exp(rng.uniform(-0.35, 0.35) + rng.uniform(-0.1, 0.1, 2)) * [1, rng.choice([-1, 1])]
    )
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * step
    top, left, height, width = source.box
    inset = min(CROP / 4, height / 2, width / 2)
    middle = rng.uniform([left + inset, top + inset], [left + width - inset, top + height - inset])

    def warp(image: np.ndarray, side: int, interpolation: int, outside: int) -> np.ndarray:
        linear = axes * CROP / side
        matrix = np.column_stack([linear, middle - linear.sum(axis=1) * (side - 1) / 2])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (side, side), flags=flags, borderValue=(outside,) * 3)

    fine = warp(source.pixels, 2 * CROP, cv2.INTER_LINEAR, 255)
    pixels = cv2.resize(fine, (CROP, CROP), interpolation=cv2.INTER_AREA)
    return pixels, warp(source.allowed, CROP // STRIDE, cv2.INTER_NEAREST, UNKNOWN)


def restain(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary the amount and the colour of each stain, the contrast, the saturation and the lamp."""
    strength = rng.uniform(0.2, 1)
    amounts = np.exp(strength * (rng.uniform(-0.5, 0.5, 3) + rng.uniform(-0.5, 0.3)))
    colours = rgb_from_hed + strength * rng.normal(0, 0.09, (3, 3))
    density = cv2.LUT(pixels, DENSITY ** np.float32(np.exp(strength * rng.uniform(-0.3, 0.3))))
    light = cv2.exp(cv2.transform(density, -(hed_from_rgb * amounts @ colours).T))
    saturation = np.exp(strength * rng.uniform(-0.7, 0.4))
    lamp = 255 * (1 + strength * (rng.uniform(-0.15, 0.08) + rng.uniform(-0.05, 0.05, (3, 1))))
    mix = lamp * (saturation * np.eye(3) + (1 - saturation) / 3)
    return cv2.transform(light, mix).clip(0, 255).astype(np.uint8)


def rescan(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur or sharpen, and compress."""
    if rng.random() < 0.5:
        blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.1))
        share = rng.uniform(-1, 1)
        pixels = cv2.addWeighted(pixels, 1 - share, blurred, share, 0)
    if rng.random() < 0.2:
        _, stored = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])
        pixels = cv2.imdecode(stored, cv2.IMREAD_COLOR)
    return pixels


def cut_mix(pixels: np.ndarray, allowed: np.ndarray, rng: np.random.Generator) -> None:
    """Swap a box between some crops of a batch, so that a crop's overall look does not tell its classes."""
    side = CROP // STRIDE
    for first in range(0, len(pixels) // 3, 2):
        size = rng.integers(side // 3, side * 3 // 4, 2)
        start = rng.integers(0, side - size + 1)
        for batch, cell in ((pixels, STRIDE), (allowed, 1)):
            (top, left), (bottom, right) = start * cell, (start + size) * cell
            pair = batch[first : first + 2, top:bottom, left:right]
            pair[:] = pair[::-1].copy()
