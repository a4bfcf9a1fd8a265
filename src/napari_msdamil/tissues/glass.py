"""The colour of a slide's glass, which may be tinted or dim, and may differ from place to place."""

import cv2
import numpy as np
from scipy import ndimage

DEFAULT_GLASS = (245.0, 245.0, 245.0)
EVEN = 5
"""Glass differs from its neighbours by at most this many grey levels."""
DIMMEST, MOST_TINT = 90, 0.22
"""Glass is at least this bright, and its channels differ by at most this share of the brightest."""
LEAST_SHARE = 0.005
"""Less of the image than this says nothing about its glass."""
SQUARE = np.ones((3, 3), np.uint8)


def white_balanced(pixels: np.ndarray) -> np.ndarray:
    """Return a low-power RGB image in which all the glass is white."""
    balanced = cv2.transform(pixels, np.diag(255 / glass_colour(pixels)))
    tones = _darker_tones(_sampled(balanced))
    if tones is None:
        return balanced
    tones = cv2.resize(tones, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.divide(balanced, tones, scale=255)


def glass_colour(pixels: np.ndarray) -> np.ndarray:
    """Return the RGB of the brightest even part of an image, if it has one that could be glass."""
    pixels = _sampled(pixels)
    darkest, lightest = extremes(pixels)
    even = _even(darkest)
    padding = darkest == 255  # pure white is most often the part that was not scanned
    clear = even & (darkest >= 170) & (lightest - darkest <= 20)
    brightest = 0 if padding.all() else np.percentile(darkest[~padding], 98)
    tinted = even & _could_be_glass(darkest, lightest) & (darkest >= 0.95 * brightest)
    for glass in (clear, tinted):
        scanned = glass & ~padding
        if scanned.sum() >= max(LEAST_SHARE * glass.size, 0.02 * glass.sum()):
            return np.median(pixels[scanned & (darkest >= np.percentile(darkest[scanned], 75) - 3)], axis=0)
    return np.array(DEFAULT_GLASS)


def extremes(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's darkest and lightest channel."""
    red, green, blue = cv2.split(pixels)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def films(balanced: np.ndarray) -> np.ndarray:
    """Return 1 where an image with white glass is as even as glass, and only a little darker or tinted."""
    darkest, lightest = extremes(balanced)
    darker = _even(darkest) & (darkest < 255 - EVEN) & _could_be_glass(darkest, lightest)
    return cv2.morphologyEx(darker.view(np.uint8), cv2.MORPH_OPEN, SQUARE)


def _darker_tones(balanced: np.ndarray) -> np.ndarray | None:
    """Return the colour of the nearest glass for each pixel, or None if all of it is white already.

    A darker tone must somewhere reach the edge of the scan. Colloid is as even, but lies within tissue.
    """
    darker = films(balanced)
    if not darker.any():
        return None
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(darker)
    outer = np.unique(np.concatenate([pieces[[0, -1]].ravel(), pieces[:, [0, -1]].ravel()]))
    outer = outer[(outer > 0) & (stats[outer, cv2.CC_STAT_AREA] >= LEAST_SHARE * darker.size)]
    if not len(outer):
        return None
    toned = np.isin(pieces, outer)
    known = np.zeros((64, 64, 64), bool)
    known[*(balanced[toned] // 4).T] = True
    toned[darker > 0] = ndimage.maximum_filter(known, 3)[*(balanced[darker > 0] // 4).T]
    darkest = extremes(balanced)[0]
    glass = toned | (_even(darkest) & (darkest >= 255 - EVEN))
    nearest = ndimage.distance_transform_edt(~glass, return_distances=False, return_indices=True)
    tones = np.where(toned[..., None], cv2.blur(balanced, (3, 3)), np.uint8(255))[*nearest]
    return cv2.erode(tones, SQUARE, iterations=2)  # where two tones meet, the darker one counts


def _sampled(pixels: np.ndarray) -> np.ndarray:
    stride = max(1, max(pixels.shape) // 1024)
    return np.ascontiguousarray(pixels[::stride, ::stride])


def _even(darkest: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, SQUARE) <= EVEN


def _could_be_glass(darkest: np.ndarray, lightest: np.ndarray) -> np.ndarray:
    return (darkest >= DIMMEST) & (lightest - darkest <= lightest * np.float32(MOST_TINT))
