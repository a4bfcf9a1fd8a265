"""Synthetic artefacts on real tissue. Each returns the changed pixels, and where they changed."""

import cv2
import numpy as np


def _blended(pixels, changed, where):
    share = cv2.GaussianBlur(where.astype(np.float32), (0, 0), 4)[..., None]
    return (pixels * (1 - share) + changed * share).clip(0, 255).astype(np.uint8), share[..., 0] > 0.02


def bubble(pixels, random):
    """Air under the coverslip: a dark rim around pale, blurred tissue."""
    y, x = random.integers(320, 480, 2)
    radius = np.hypot(*(np.indices(pixels.shape[:2]) - np.reshape((y, x), (2, 1, 1))))
    pale = 90 + 0.62 * cv2.GaussianBlur(pixels, (0, 0), 3)
    return _blended(pixels, np.where((radius > 100)[..., None], 0.25 * pixels, pale), radius < 115)


def chatter(pixels, random):
    """A vibrating knife: thick and thin bands in turn."""
    y, x = np.indices(pixels.shape[:2])
    left = random.integers(224, 330)
    thickness = 1 + 0.9 * np.sin((y + random.uniform(-0.3, 0.3) * x) / 3.5)
    where = (x >= left) & (x < left + 200) & (y >= 224) & (y < 640)
    return _blended(pixels, 255 * (pixels / 255) ** thickness[..., None], where)
