"""Random changes to training patches."""

import cv2
import numpy as np

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def restain(pixels: np.ndarray, hue: float = 0.0, strength: float | np.ndarray = 1.0) -> np.ndarray:
    """Turn the stains' colour by `hue` degrees and scale their optical density. Glass stays white."""
    turn = cv2.Rodrigues(np.full(3, np.radians(hue) / np.sqrt(3)))[0]
    density = cv2.transform(cv2.LUT(pixels, _DENSITY), -turn * strength)
    return np.clip(cv2.exp(density) * 256 - 0.5, 0, 255).astype(np.uint8)


def recompress(pixels: np.ndarray, quality: int) -> np.ndarray:
    data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.cvtColor(cv2.imdecode(data, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def other_lab(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Imitate another laboratory's stain, focus and compression."""
    strength = np.exp(random.uniform(-0.4, 0.4) + random.uniform(-0.1, 0.1, 3))
    pixels = restain(pixels, random.uniform(-25, 25), strength)
    if random.random() < 0.5:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.4, 1.6))
    return recompress(pixels, int(random.integers(20, 70))) if random.random() < 0.4 else pixels


def ecdedl_augmentation(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """ECDEDL, section 2.3: flips, ±10°, zoom 0.8-1.2, shifts of 0.2 and brightness 0.7-1.3."""
    size = len(pixels)
    flipped = pixels[:: random.choice([1, -1]), :: random.choice([1, -1])]
    move = cv2.getRotationMatrix2D((size / 2, size / 2), random.uniform(-10, 10), random.uniform(0.8, 1.2))
    move[:, 2] += random.uniform(-0.2, 0.2, 2) * size
    moved = cv2.warpAffine(flipped, move, (size, size), borderMode=cv2.BORDER_REPLICATE)
    return cv2.convertScaleAbs(moved, alpha=random.uniform(0.7, 1.3))
