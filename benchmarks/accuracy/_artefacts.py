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


def _oval(pixels, random):
    y, x = np.indices(pixels.shape[:2]) - random.integers(330, 470, (2, 1, 1))
    return np.hypot(y / 170, x / 120) < 1


def blur(pixels, random):
    """A place where the scanner lost its focus."""
    return _blended(pixels, cv2.GaussianBlur(pixels, (0, 0), 5), _oval(pixels, random))


def pigment(pixels, random):
    """Brown grains of formalin pigment."""
    grains = cv2.GaussianBlur(random.normal(size=pixels.shape[:2]), (0, 0), 2) > 0.15
    return _blended(pixels, np.where(grains[..., None], (70, 45, 25), pixels), _oval(pixels, random))


def scratches(pixels, random):
    """A notched knife leaves pale, straight tears."""
    drawn = np.zeros(pixels.shape[:2], np.uint8)
    slant = int(random.integers(-60, 60))
    for x in (random.integers(250, 300) + 45 * np.arange(4)).tolist():
        cv2.line(drawn, (x, 224), (x + slant, 672), 1, 14)
    return _blended(pixels, np.full(pixels.shape, 243), drawn > 0)


def fibres(pixels, random):
    """A few threads of gauze on top of the section."""
    drawn = np.zeros(pixels.shape[:2], np.uint8)
    along = np.arange(230, 660, 4)
    for _ in range(3):
        across = random.integers(280, 420) + 50 * np.sin(
            along / random.uniform(50, 110) + random.uniform(0, 6)
        )
        cv2.polylines(drawn, [np.column_stack([across, along]).astype(np.int32)], False, 1, 14)
    return _blended(pixels, 0.25 * pixels + (70, 80, 110), drawn > 0)
