"""Short, stable names for things, from everything that determines them."""

import hashlib

import numpy as np

from napari_msdamil.core.maps import Map


def digest(*parts: object) -> str:
    """Hash arrays, maps and plain values, whose `repr` must be the same in every run."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, Map):
            part = digest(part.values, float(part.cell), *map(float, part.origin))
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
            part = part.shape, part.dtype.str
        hashed.update(f"{part!r};".encode())
    return hashed.hexdigest()[:32]


def random_from(*parts: object) -> np.random.Generator:
    """Return random numbers that depend on `parts` alone."""
    return np.random.default_rng(int(digest(*parts), 16))
