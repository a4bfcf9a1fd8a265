"""From stored pixels to 8-bit RGB on white glass, with any ICC profile applied by Little CMS."""

import io
import threading
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from napari_msdamil.slides.readers.source import WHITE

DEPTHS = (8, 10, 12, 14, 16)
BLACK, RINGING = 3, 48
"""Unscanned areas are at most this bright, and JPEG leaves up to this much within 16 px of their border."""
SQUARE, LINE = 24, 96
"""In level-0 pixels. Black that holds no such square or line is pigment."""
COLOURS = COLOURS_BEFORE_TABLE = 2**24
_TABLES = threading.Semaphore(4)
"""Each takes 64 MB."""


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


class ToSrgb:
    """Converts RGB pixels. Once that has cost as much as converting every colour, it looks them up."""

    def __init__(self, profile: bytes) -> None:
        theirs = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(theirs))
        srgb = ImageCms.createProfile("sRGB")
        self._transform = ImageCms.buildTransform(theirs, srgb, "RGBA", "RGBA", intent)
        self._table: np.ndarray | None = None
        self._converted = 0
        self._first = threading.Lock()

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
        if self._table is not None:
            rgba = self._table.take(rgba.view("<u4") & (COLOURS - 1), mode="wrap").view(np.uint8)
        else:
            rgba = self._applied(rgba)
            self._converted += rgba.size // 4
            pays_off = self._converted > COLOURS_BEFORE_TABLE
            if pays_off and self._first.acquire(False) and _TABLES.acquire(False):
                every = np.arange(COLOURS, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)
                self._table = self._applied(every).view("<u4").ravel()
        return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)

    def _applied(self, rgba: np.ndarray) -> np.ndarray:
        return np.asarray(self._transform.apply(Image.fromarray(rgba)))


@lru_cache(maxsize=64)
def to_srgb(profile: bytes) -> ToSrgb | None:
    """Return a profile's conversion, or None where that would change next to nothing."""
    try:
        convert = ToSrgb(profile)
    except (OSError, ValueError, ImageCms.PyCMSError) as error:
        raise ValueError(f"its ICC profile cannot be used ({error})") from error
    lattice = np.ascontiguousarray(np.mgrid[0:256:15, 0:256:15, 0:256:15].reshape(3, -1).T[None], np.uint8)
    return convert if cv2.absdiff(convert(lattice), lattice).max() > 2 else None
