"""The image that registration compares: detail of a chosen size, whatever the stain's strength."""

import cv2
import numpy as np

NOISE = 0.006
"""Detail weaker than this, in `Section.density`, is glass and is not amplified."""


def structure(density: np.ndarray, known: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    """Return the detail between two blurs at even contrast, so that pale tissue counts as much as dark.

    It is 0 on glass and where `known` is false, and the edge of `known` leaves no trace.
    """
    weight = known.astype(np.float32)

    def mean(image: np.ndarray, sigma: float) -> np.ndarray:
        return _blur(image * weight, sigma) / (_blur(weight, sigma) + 1e-4)

    detail = mean(density, fine) - mean(density, coarse)
    return weight * detail / np.sqrt(mean(detail**2, 1.5 * coarse).clip(0) + NOISE**2)


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Three box filters come close to a wide Gaussian, and cost the same at any width."""
    if sigma < 3:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    for _ in range(3):
        image = cv2.blur(image, (int(2 * sigma) | 1,) * 2)
    return image
