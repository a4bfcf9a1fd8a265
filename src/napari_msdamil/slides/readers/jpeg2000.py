"""Signs of damage in a JPEG 2000 tile, which has no checksum and which OpenJPEG decodes whatever it holds."""

import re
import struct

START, CODING, TILE_PART, DATA, END = b"\xff\x4f\xff\x51", 0xFF52, 0xFF90, 0xFF93, b"\xff\xd9"
STRAY_MARKER = re.compile(b"\xff[\x93-\xff]")
"""The coder never writes these pairs."""
PACKETS_PER_LAYER, LEAST_ZEROS = 64, 128


def check_jpeg2000(data: bytes, tile: tuple[int, int]) -> None:
    """Raise if a stream is cut short, larger than its tile, or holds noise or zeros in its first part."""
    if (start := data.find(START)) < 0 or not data.rstrip(b"\0").endswith(END):
        raise ValueError("its JPEG 2000 data has no start or no end")
    right, bottom, left, top = struct.unpack_from(">4I", data, start + 8)
    if bottom - top > tile[0] or right - left > tile[1]:
        raise ValueError("it has too many pixels")
    at, places = start + 2, {}
    while (segment := struct.unpack_from(">HH", data, at))[0] != DATA:
        places[segment[0]], at = at, at + 2 + segment[1]
    (length,) = struct.unpack_from(">I", data, places[TILE_PART] + 6)
    body = data[at + 2 : places[TILE_PART] + length if length else data.rindex(END)]
    style, _, layers = struct.unpack_from(">BBH", data, places[CODING] + 4)
    has_precincts = style & 1  # then any number of empty packets, of one zero each, may follow each other
    if STRAY_MARKER.search(body) or (
        not has_precincts and bytes(max(LEAST_ZEROS, layers * PACKETS_PER_LAYER)) in body
    ):
        raise ValueError("its JPEG 2000 data is corrupt")
