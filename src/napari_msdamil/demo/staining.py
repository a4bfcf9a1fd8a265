"""Colour for a synthetic section, by the Beer-Lambert law."""

import cv2
import numpy as np

from napari_msdamil.demo.anatomy import smooth_noise

GLASS_RGB = (244, 243, 245)
SITES = {
    "Site A": ((1.55, 2.05, 0.85), (0.18, 1.25, 0.50)),
    "Site B": ((2.10, 2.25, 0.80), (0.27, 1.05, 0.33)),
    "Site C": ((1.25, 1.70, 0.75), (0.10, 1.15, 0.62)),
}
"""The red, green and blue absorbance of haematoxylin and of eosin at full uptake."""
IHC = ((1.25, 1.10, 0.50), (0.20, 0.19, 0.12), (0.33, 0.68, 1.02))
"""The same for a pale counterstain, the unstained background and DAB."""


def stain_he(section: np.ndarray, site: str, rng: np.random.Generator) -> np.ndarray:
    """Return RGB pixels in the site's stain, whose strength and hue also vary from slide to slide."""
    stains = np.array(SITES[site]) * rng.uniform(0.78, 1.22, (2, 1)) * rng.uniform(0.9, 1.1, (2, 3))
    return _transmitted(section, np.vstack([stains, np.zeros(3)]))


def stain_ihc(section: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return RGB pixels with DAB on the tumor, turned and gently bent as a serial section is."""
    return _transmitted(_remount(section, rng), np.array(IHC))


def _transmitted(section: np.ndarray, absorbance: np.ndarray) -> np.ndarray:
    hundredths = cv2.transform(section, absorbance.T * 100 / 255)
    light = np.exp(-np.arange(256) / 100)[:, None, None] * GLASS_RGB
    return cv2.LUT(hundredths, light.round().astype(np.uint8))


def _remount(section: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = section.shape[:2]
    turn = rng.choice([-1, 1]) * rng.uniform(0.3, 0.7)
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    shape = int(height * cos + width * abs(sin)), int(width * cos + height * abs(sin))
    y, x = np.ix_(*(np.arange(side, dtype=np.float32) - side / 2 for side in shape))
    bend_x, bend_y = (0.004 * width * smooth_noise(rng, shape, width / 2) for _ in range(2))
    from_x, from_y = cos * x - sin * y + width / 2 + bend_x, sin * x + cos * y + height / 2 + bend_y
    return cv2.remap(section, from_x, from_y, cv2.INTER_LINEAR)
