"""From stored pixels to 8-bit RGB on white glass."""

import cv2
import numpy as np

from napari_msdamil.slides.readers.source import WHITE

DEPTHS = (8, 10, 12, 14, 16)
BLACK, RINGING = 3, 48
"""Unscanned areas are at most this bright, and JPEG leaves up to this much within 16 px of their border."""
SQUARE, LINE = 24, 96
"""In level-0 pixels. Black that holds no such square or line is pigment."""


def depth_of(brightest: int) -> int:
    """Return how many of 16 bits are in use. Cameras fill 10, 12 or 14, and files seldom say so."""
    return next(bits for bits in DEPTHS if brightest < 2**bits) if brightest else 16


def eight_bit(pixels: np.ndarray, depth: int) -> np.ndarray:
    return np.minimum(pixels >> (depth - 8), WHITE).astype(np.uint8)


def on_white(pixels: np.ndarray) -> np.ndarray:
    """Return grey, RGB or straight RGBA pixels as RGB over white glass."""
    if pixels.shape[-1] != 4:
        return pixels if pixels.shape[-1] == 3 else pixels[..., :1].repeat(3, axis=-1)
    alpha, rgb = pixels[..., 3:], cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    if alpha.min() == 255:
        return rgb
    return (WHITE - ((WHITE - rgb).astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)


def unscanned(rgb: np.ndarray, downsample: float) -> np.ndarray | None:
    """Return which pixels a scanner or converter filled with black, or None if there are none."""
    stride = max(2, round(8 / downsample))
    sample = rgb[::stride, ::stride]
    if sample[..., 0].min() > BLACK or cv2.countNonZero(_black(sample)) < min(4, sample.size // 3):
        return None
    black = _black(rgb)
    if black.all():
        return black > 0
    side = max(4, round(SQUARE / downsample))
    cores = np.zeros_like(black)
    for shape in ((side, side), (1, LINE), (LINE, 1)):
        cores |= cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones(shape, np.uint8), borderValue=0)
    if not cores.any():
        return None
    cores = cv2.dilate(cores, np.ones((33, 33), np.uint8)) & _black(rgb, RINGING)
    return cv2.dilate(cores, np.ones((3, 3), np.uint8)) > 0


def _black(rgb: np.ndarray, most: int = BLACK) -> np.ndarray:
    return cv2.inRange(rgb, (0, 0, 0), (most, most, most))
