"""ICC profiles, applied with Little CMS."""

import io
import threading
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

COLOURS = COLOURS_BEFORE_TABLE = 2**24
_TABLES = threading.Semaphore(4)
"""Each takes 64 MB."""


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
