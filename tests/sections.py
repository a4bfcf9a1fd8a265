"""Synthetic IHC sections with a known warp, for tests and benchmarks."""

import cv2
import numpy as np
from skimage.color import hed_from_rgb, rgb_from_hed

GLASS = 243


def smooth_field(rng, shape, sigma):
    """Gaussian noise, blurred by `sigma` pixels, with a deviation of 1."""
    shrink = max(1, int(sigma / 3))
    pad = int(3 * sigma / shrink) + 1
    noise = rng.normal(size=[-(-side // shrink) + 2 * pad for side in shape]).astype(np.float32)
    field = cv2.GaussianBlur(noise, (0, 0), sigma / shrink)[pad:-pad, pad:-pad]
    return cv2.resize(field / field.std(), shape[::-1], interpolation=cv2.INTER_CUBIC)


def restained(pixels, marker, counterstain=0.5):
    """An H&E image as IHC: weaker hematoxylin, no eosin, and DAB in the tissue where `marker` is 1."""
    density = np.log10(GLASS / pixels.clip(4, GLASS)).astype(np.float32)
    blue = counterstain * ((density @ hed_from_rgb[:, 0]).clip(0) + 0.15 * density.mean(axis=-1))
    brown = 0.7 * marker * (density.mean(axis=-1) / 0.15).clip(0, 1)
    mixed = blue[..., None] * rgb_from_hed[0] + brown[..., None] * rgb_from_hed[2]
    return (GLASS * 10**-mixed).round().astype(np.uint8)


def turned(pixels, degrees, mirror=False, scale=1.0, fill=GLASS):
    """Return the image on a canvas that holds all of it, and the function that moves (n, 2) points along."""
    height, width = pixels.shape[:2]
    linear = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2] * (-1 if mirror else 1, 1)
    corners = np.array([(0, 0), (width, 0), (0, height), (width, height)]) @ linear.T
    move = np.column_stack([linear, -corners.min(axis=0)])
    if scale < 1:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 / scale)
    size = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    return cv2.warpAffine(pixels, move, size, borderValue=(fill,) * 3), lambda xy: xy @ linear.T + move[:, 2]


def bent(pixels, rng, amount=0.008):
    """Return the image bent by about `amount` of its diagonal, and the function that moves points along."""
    shape = pixels.shape[:2]
    diagonal = np.hypot(*shape)
    field = np.dstack([smooth_field(rng, shape, diagonal / 9) for _ in "xy"]) * np.float32(amount * diagonal)
    grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in shape[::-1])))

    def move(xy):
        found = xy
        for _ in range(20):
            column, row = found.round().astype(int).clip(0, np.array(shape[::-1]) - 1).T
            found = xy - field[row, column]
        return found

    return cv2.remap(pixels, grid + field, None, cv2.INTER_LINEAR, borderValue=(GLASS,) * 3), move


def beside(pixels, control):
    """The image with other tissue on the glass to its right."""
    gap = pixels.shape[1] // 8
    shape = max(len(pixels), len(control)), pixels.shape[1] + gap + control.shape[1], 3
    glass = np.full(shape, GLASS, np.uint8)
    glass[: len(pixels), : pixels.shape[1]] = pixels
    glass[: len(control), -control.shape[1] :] = control
    return glass
