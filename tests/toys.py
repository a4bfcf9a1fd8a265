"""Tiny synthetic slides that any encoder can tell apart."""

import cv2
import numpy as np

from napari_msdamil.slides.writer import write_slide

PINK, PURPLE, GLASS = (228, 160, 200), (70, 30, 120), 244


def toy_pixels(seed, dotted=False):
    """Pink tissue over 4 x 4 patches of 224 px, with glass to its right; dots fill its top left quarter."""
    random = np.random.default_rng(seed)
    grain = cv2.resize(random.normal(0, 10, (112, 112)), (896, 896))
    pixels = np.full((896, 1344, 3), GLASS, np.uint8)
    pixels[:, :896] = (np.array(PINK) + grain[..., None]).clip(0, 255)
    for x, y in random.integers(8, 440, (500 if dotted else 0, 2)).tolist():
        cv2.circle(pixels, (x, y), 7, PURPLE, -1)
    return pixels


def toy_slide(path, seed, dotted=False, mpp=0.5):
    return write_slide(path, toy_pixels(seed, dotted), mpp)
