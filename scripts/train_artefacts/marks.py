"""Synthetic pen marks and dirt, as optical densities in cells of 8 µm."""

import colorsys

import cv2
import numpy as np

from .sections import SHAPE, SIDE, Rng, blobs, dyed, noise, spread

PEN_HUES = (0.0, 0.97, 0.38, 0.48, 0.6, 0.66)
"""Red, green and blue pens are the commonest."""


def pen(rng: Rng) -> np.ndarray:
    """Return a few strokes and dots of one pen, which may be running dry."""
    cover = np.zeros(SHAPE, np.float32)
    for _ in range(rng.integers(1, 3)):
        cover = np.maximum(cover, _stroke(rng))
    cover = cv2.GaussianBlur(cover, (0, 0), spread(rng, 0.4, 3))
    thickness = np.exp(rng.uniform(0, 0.3) * noise(rng, spread(rng, 15, 100)))
    thickness *= np.exp(spread(rng, 0.003, 0.06) * noise(rng, 2))
    ink = _ink(rng)
    if rng.random() < 0.5:
        return dyed(cover * thickness, ink)
    return -np.log(1 - cover[..., None] * (1 - np.exp(-dyed(thickness, ink))) + 1e-4)  # ink in fine droplets


def _ink(rng: Rng) -> np.ndarray:
    hue = rng.random() if rng.random() < 0.5 else (rng.choice(PEN_HUES) + rng.normal(0, 0.02)) % 1
    if rng.random() < 0.2:
        colour = colorsys.hsv_to_rgb(hue, rng.uniform(0, 0.5), spread(rng, 0.05, 0.4))
    else:
        colour = colorsys.hsv_to_rgb(hue, rng.uniform(0.45, 0.95), rng.uniform(0.35, 1))
    return -np.log(colour) * rng.choice([1, rng.uniform(0.4, 1)])


def _stroke(rng: Rng) -> np.ndarray:
    """A bent band, drawn level and then turned."""
    y, x = np.indices(SHAPE, np.float32) - SIDE / 2
    y += float(rng.normal(0, 0.002)) * x**2
    half = spread(rng, 3, 70)
    length = 0 if rng.random() < 0.15 else rng.uniform(50, 300)
    depth = half - np.hypot(y, (np.abs(x) - length).clip(0)) + spread(rng, 0.1, 2) * noise(rng, 6)
    cover = depth.clip(0, 1)
    if rng.random() < 0.5:
        size = int(SIDE / spread(rng, 8, 120)) + 2, int(SIDE / spread(rng, 1.5, 12))
        streaks = rng.standard_normal(size if rng.random() < 0.4 else size[::-1], np.float32)
        wet = cv2.resize(streaks, SHAPE, interpolation=cv2.INTER_CUBIC) + 0.8 * noise(rng, 70)
        wet += rng.uniform(0, 0.6) * noise(rng, spread(rng, 2.5, 8)) + rng.uniform(-0.5, 1.5)
        cover *= (0.5 + wet * spread(rng, 0.2, 1)).clip(0, 1)
    return _placed(rng, cover)


def _placed(rng: Rng, image: np.ndarray) -> np.ndarray:
    move = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(0, 360), 1)
    move[:, 2] += rng.uniform(-100, 100, 2)
    return cv2.warpAffine(image.astype(np.float32), move, SHAPE)


def dirt(rng: Rng) -> np.ndarray:
    """Return one kind of dirt, nearly grey unless it is a bubble."""
    kind = rng.choice([_smear, _smear, _smear, _bubbles, _bubbles, _grid, _edge, _dust])
    return kind(rng)


def _greyish(rng: Rng, tint: float = 0.14) -> np.ndarray:
    return np.exp(rng.normal(0, tint, 3))


def _smear(rng: Rng) -> np.ndarray:
    """Dried mountant or a fingerprint: faint, and even or mottled."""
    mottle = (1 + rng.uniform(0, 0.9) * noise(rng, spread(rng, 1.5, 10))).clip(0)
    amount = blobs(rng, spread(rng, 6, 90), rng.uniform(0, 1.2)) * mottle * spread(rng, 0.04, 0.16)
    tint = _greyish(rng, 0.18) if rng.random() < 0.5 else _greyish(rng, 0.07) * (1, 1, rng.uniform(0.5, 0.9))
    return dyed(cv2.GaussianBlur(amount, (0, 0), spread(rng, 0.3, 3)), tint)


def _bubbles(rng: Rng) -> np.ndarray:
    inside, rim = np.zeros((2, *SHAPE), np.float32)
    for _ in range(rng.integers(1, 4)):
        radius = spread(rng, 8, 110)
        ellipse = tuple(rng.uniform(0, SIDE, 2)), (2 * radius, rng.uniform(1.5, 2) * radius), 45
        cv2.ellipse(inside, ellipse, 1, -1)
        cv2.ellipse(rim, ellipse, 1, int(rng.integers(1, 6)))
    inside *= spread(rng, 0.04, 0.3) * np.exp(rng.uniform(0, 0.2) * noise(rng, 50))
    density = dyed(inside, _greyish(rng, 0.5)) + dyed(rim * spread(rng, 0.05, 1.5), _greyish(rng))
    return cv2.GaussianBlur(density, (0, 0), spread(rng, 0.4, 2))


def _grid(rng: Rng) -> np.ndarray:
    """The seams of a scanner's fields, or their darker corners."""
    period = spread(rng, 12, 130)
    wave = np.abs(np.arange(SIDE, dtype=np.float32) % period / period * 2 - 1) ** spread(rng, 2, period)
    amount = np.maximum(wave[:, None] * rng.integers(2), wave * rng.uniform(0.5, 1))
    return dyed(amount * spread(rng, 0.05, 0.25), _greyish(rng, 0.25))


def _edge(rng: Rng) -> np.ndarray:
    """The edge of a coverslip or of the slide: parallel lines and shades, with crumbs."""
    profile = np.zeros(SIDE, np.float32)
    width = int(spread(rng, 2, 150))
    profile[100 : 100 + width] = spread(rng, 0.04, 0.4) * np.exp(
        0.5 * noise(rng, spread(rng, 5, 60))[0, :width]
    )
    for place in rng.integers(100, 101 + width, rng.integers(1, 5)):
        profile[place : place + rng.integers(1, 6)] += spread(rng, 0.2, 1.2)
    amount = profile[:, None] * np.exp(rng.uniform(0, 0.35) * noise(rng, spread(rng, 2.5, 12)))
    amount = cv2.GaussianBlur(_placed(rng, amount), (0, 0), spread(rng, 0.4, 1.5))
    return dyed(amount, np.sort(_greyish(rng)) if rng.random() < 0.5 else _greyish(rng))


def _dust(rng: Rng) -> np.ndarray:
    amount = np.zeros(SHAPE, np.float32)
    for centre in rng.integers(0, SIDE, (30, 2)).tolist():
        cv2.circle(amount, centre, int(spread(rng, 1, 12)), spread(rng, 0.1, 1.2), -1)
    return dyed(cv2.GaussianBlur(amount, (0, 0), spread(rng, 0.5, 4)), _greyish(rng, 0.1))
