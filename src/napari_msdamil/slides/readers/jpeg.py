"""JPEG tiles, decoded strictly: other decoders fill in what is corrupt, and say nothing."""

import cv2
import numpy as np
import simplejpeg

START = b"\xff\xd8"
NOT_YCBCR = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
"""Adobe's marker for components that are R, G and B. A JFIF marker in the tile overrules it."""


def jpeg_head(*, rgb: bool, tables: bytes | None = None) -> bytes:
    """Return what a file states once for all its tiles, as the start of a JPEG stream."""
    return START + NOT_YCBCR * rgb + (tables or b"").rstrip(b"\0")[2:-2]


def decode_jpeg(head: bytes, data: bytes, tile: tuple[int, int], samples: int = 3) -> np.ndarray:
    """Return RGB or grey pixels. A stream that claims more of them than a tile has is refused."""
    if not data.startswith(START):
        raise ValueError("it is not JPEG data")
    buffer = np.empty(samples * tile[0] * tile[1], np.uint8)
    return simplejpeg.decode_jpeg(head + data[2:], "RGB" if samples == 3 else "GRAY", buffer=buffer)


def from_ycbcr(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
