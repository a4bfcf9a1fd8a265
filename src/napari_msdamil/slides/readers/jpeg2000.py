"""JPEG 2000 tiles. They have no checksum, and OpenJPEG decodes whatever they hold, so we look for damage."""

import re
import struct

import imagecodecs
import numpy as np

from napari_msdamil.slides.readers.jpeg import from_ycbcr

START, CODING, TILE_PART, DATA, END = b"\xff\x4f\xff\x51", 0xFF52, 0xFF90, 0xFF93, b"\xff\xd9"
STRAY_MARKER = re.compile(b"\xff[\x93-\xff]")
"""The coder never writes these pairs."""
PACKETS_PER_LAYER, LEAST_ZEROS = 64, 128


def decode_jpeg2000(data: bytes, tile: tuple[int, int], *, ycbcr: bool = False) -> np.ndarray:
    """Return (y, x, samples) pixels. `ycbcr` is the file's claim, and counts where the stream is silent."""
    states_colours = _check(data, tile)
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(data))
    return from_ycbcr(pixels) if ycbcr and not states_colours and pixels.shape[-1] == 3 else pixels


def _check(data: bytes, tile: tuple[int, int]) -> bool:
    """Raise if a stream is cut short, larger than its tile, or holds noise or zeros in its first part.

    Return whether OpenJPEG knows its colours: from a JP2 header, a colour transform or subsampled chroma.
    """
    if (start := data.find(START)) < 0 or not data.rstrip(b"\0").endswith(END):
        raise ValueError("its JPEG 2000 data has no start or no end")
    right, bottom, left, top = struct.unpack_from(">4I", data, start + 8)
    if bottom - top > tile[0] or right - left > tile[1]:
        raise ValueError("it has too many pixels")
    at = start + 2
    places = {}
    while (segment := struct.unpack_from(">HH", data, at))[0] != DATA:
        places[segment[0]], at = at, at + 2 + segment[1]
    (length,) = struct.unpack_from(">I", data, places[TILE_PART] + 6)
    body = data[at + 2 : places[TILE_PART] + length if length else data.rindex(END)]
    style, _, layers, transform = struct.unpack_from(">BBHB", data, places[CODING] + 4)
    has_precincts = style & 1  # then any number of empty packets, of one zero each, may follow each other
    if STRAY_MARKER.search(body) or (
        not has_precincts and bytes(max(LEAST_ZEROS, layers * PACKETS_PER_LAYER)) in body
    ):
        raise ValueError("its JPEG 2000 data is corrupt")
    subsampled = data[start + 41] == 3 and data[start + 46] > 1
    return bool(start or transform or subsampled)
