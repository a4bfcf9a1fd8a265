"""Pyramidal TIFF files from arrays, for the demo cohort and for tests."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import tifffile


def write_slide(
    path: Path,
    pixels: np.ndarray,
    mpp: float | None,
    *,
    downsamples: Sequence[int] = (1, 4),
    compression: str | None = "jpeg",
    description: str = "",
) -> Path:
    """Write RGB pixels as a tiled pyramid, and return `path`."""
    height, width = pixels.shape[:2]
    with tifffile.TiffWriter(path) as writer:
        for down in downsamples:
            size = width // down, height // down
            writer.write(
                cv2.resize(pixels[: size[1] * down, : size[0] * down], size, interpolation=cv2.INTER_AREA),
                photometric="rgb",
                tile=(256, 256),
                compression=compression,
                subfiletype=int(down > 1),
                resolution=(1e4 / (mpp * down),) * 2 if mpp else None,
                resolutionunit="CENTIMETER" if mpp else None,
                description=description,
                metadata=None,
            )
    return path
