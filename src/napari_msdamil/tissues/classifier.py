"""A small network that tells tissue from ink and dirt by the colour and texture around each place.

It works on squares of 2 x 2 cells of the tissue mask. `scripts/train_artefacts` makes its weights.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file

WEIGHTS = Path(__file__).with_name("classifier.safetensors")
CLASSES = ("tissue", "ink", "dirt")
DENSITY = -np.log((np.arange(256, dtype=np.float32) + 8) / 263)
"""The optical density of each grey level. The offset keeps the noise of black small."""
WINDOWS = (3, 9, 27, 71)
"""The sides of the neighbourhoods, in squares of 16 µm."""
TILE, MARGIN = 1024, 80
"""In cells. A slide is classified tile by tile, so that memory stays small and bare glass costs nothing."""


def classify(pixels: np.ndarray, marked: np.ndarray, stain: np.ndarray) -> np.ndarray:
    """Return the probabilities of ink and of dirt, (rows, columns, 2) in 255ths, around the `marked` cells.

    `pixels` has a colour for each cell, and white glass. `stain` is their `typical_stain`.
    """
    chances = np.zeros((*marked.shape, 2), np.uint8)
    for outer, inner in _tiles(marked):
        squares, values = describe(pixels[outer], marked[outer], stain)
        votes = np.zeros((*squares.shape, len(CLASSES)), np.float32)
        votes[squares] = _network(values)
        tissue, ink, dirt = cv2.split(cv2.blur(votes, (3, 3)))
        total = tissue + ink + dirt + 1e-6
        shares = cv2.convertScaleAbs(cv2.merge([ink / total, dirt / total]), alpha=255)
        shares = cv2.resize(shares, marked[outer].shape[::-1], interpolation=cv2.INTER_NEAREST)
        chances[outer][inner] = shares[inner]
    return chances


def typical_stain(pixels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Return the optical densities of the slide's tissue: the median of the cells with most texture."""
    rows, columns = np.nonzero(marked)
    stride = len(rows) // 20_000 + 1
    rows, columns = rows[::stride], columns[::stride]
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    texture = cv2.blur(cv2.absdiff(grey, cv2.medianBlur(grey, 3)), (5, 5))[rows, columns]
    return np.median(DENSITY[pixels[rows, columns][texture >= np.percentile(texture, 75)]], axis=0)


def describe(pixels: np.ndarray, marked: np.ndarray, stain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which squares hold a marked cell, and a row of features for each of those."""
    size = [-(-side // 2) for side in marked.shape[::-1]]

    def halved(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)

    weight = halved(marked.astype(np.float32))
    squares = weight > 0
    places = np.flatnonzero(squares)
    fine = cv2.LUT(pixels, DENSITY)
    colour = halved(fine)
    textures = cv2.merge([halved(_speckle(_strength(fine))), *_textures(colour)])
    layers = [each * weight[..., None] for each in (colour, textures)]
    slopes = _slopes(_strength(colour))

    def around(image: np.ndarray, window: int) -> np.ndarray:
        return cv2.blur(image, (window, window)).reshape(weight.size, -1).take(places, axis=0).T

    typical = _colour_features(stain[:, None])
    features = [*_colour_features(around(colour, 1)), *np.repeat(typical, len(places), axis=1)]
    for window in WINDOWS:
        share = around(weight, window)
        mean, texture = (around(each, window) / share for each in layers)
        even, diagonal, total = around(slopes, window)
        features += [*share, *_colour_features(mean), *np.log(texture.clip(0) + 0.003)]
        features.append(np.hypot(even, diagonal) / (total + 1e-4))  # 1 for parallel lines
    return squares, np.array(features, np.float32).T


def _strength(density: np.ndarray) -> np.ndarray:
    return cv2.transform(density, np.full((1, 3), 1 / 3))


def _colour_features(density: np.ndarray) -> list[np.ndarray]:
    """Return how dark (3, n) optical densities are, and their hue whatever the darkness."""
    red, green, blue = density
    total = red + green + blue + 0.03
    return [np.log(total), (red - green) / total, (blue - green) / total]


def _speckle(strength: np.ndarray) -> np.ndarray:
    """A median keeps edges, so the rim of a mark has no speckle."""
    return cv2.absdiff(strength, cv2.medianBlur(strength, 3))


def _textures(colour: np.ndarray) -> list[np.ndarray]:
    """Return the speckle, the detail in the local colour, and the detail in any other colour.

    One dye has no detail in another colour, however streaky it is. Two stains have.
    """
    smooth = cv2.blur(colour, (5, 5))
    detail = colour - smooth
    along = _strength(detail * smooth) / (_strength(smooth * smooth) + 1e-4)
    across = detail - along[..., None] * smooth
    return [_speckle(_strength(colour)), np.abs(_strength(detail)), np.sqrt(_strength(across * across))]


def _slopes(strength: np.ndarray) -> np.ndarray:
    """Return the structure tensor, as its two directed parts and its trace."""
    x, y = (cv2.Sobel(strength, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    return cv2.merge([x * x - y * y, 2 * x * y, x * x + y * y])


def _tiles(marked: np.ndarray) -> Iterator[tuple[tuple[slice, slice], tuple[slice, slice]]]:
    """Yield the marked part of each tile with a margin, and where that part lies within the margin."""
    for top, left in product(*(range(0, side, TILE) for side in marked.shape)):
        x, y, width, height = cv2.boundingRect(marked[top : top + TILE, left : left + TILE].astype(np.uint8))
        if width:
            rows, columns = _with_margin(top + y, height), _with_margin(left + x, width)
            yield (rows[0], columns[0]), (rows[1], columns[1])


def _with_margin(start: int, length: int) -> tuple[slice, slice]:
    low = max(start - MARGIN, 0) // 2 * 2
    high = (start + length + MARGIN) // 2 * 2
    return slice(low, high), slice(start - low, start - low + length)


@cache
def _weights() -> dict[str, np.ndarray]:
    return load_file(WEIGHTS)


def _network(values: np.ndarray) -> np.ndarray:
    weights = _weights()
    for layer in range(len(weights) // 2):
        values = (np.maximum(values, 0) if layer else values) @ weights[f"weight{layer}"]
        values += weights[f"bias{layer}"]
    odds = np.exp(values - values.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
