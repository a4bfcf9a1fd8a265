"""Changes of stain and focus."""

import cv2
import numpy as np
from skimage.color import hed_from_rgb, rgb_from_hed

LEVELS = np.arange(256, dtype=np.float32)
DENSITY = -np.log((LEVELS + 1) / 256)


def stain_like(pixels: np.ndarray, own: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give the pixels of a slide whose mean optical density is `own` the stain of another slide."""
    table = 256 * np.exp(-DENSITY[:, None] * target / own) - 1
    return cv2.LUT(pixels, table.clip(0, 255).round().astype(np.uint8)[None])


def restain(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary the amount and the colour of each stain, the contrast, the saturation and the lamp."""
    strength = rng.uniform(0, 0.8)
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
    if rng.random() < 0.6:
        blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.6, 1.4))
        share = rng.uniform(-1, 1)
        pixels = cv2.addWeighted(pixels, 1 - share, blurred, share, 0)
    if rng.random() < 0.2:
        _, stored = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])
        pixels = cv2.imdecode(stored, cv2.IMREAD_COLOR)
    return pixels
