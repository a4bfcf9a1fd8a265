"""Synthetic IHC sections with a known warp, for tests and benchmarks."""

import math
from types import SimpleNamespace

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from skimage.color import hed_from_rgb, rgb_from_hed

from napari_msdamil.core.maps import STROMA, TUMOR, Map, blank_map
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.result import Result

GLASS = 243


def smooth_field(rng, shape, sigma):
    """Gaussian noise, blurred by `sigma` pixels, with a deviation of 1."""
    shrink = max(1, int(sigma / 3))
    pad = int(3 * sigma / shrink) + 1
    noise = rng.normal(size=[-(-side // shrink) + 2 * pad for side in shape]).astype(np.float32)
    field = cv2.GaussianBlur(noise, (0, 0), sigma / shrink)[pad:-pad, pad:-pad]
    return cv2.resize(field / field.std(), shape[::-1], interpolation=cv2.INTER_CUBIC)


def restained(pixels, marker, counterstain=0.5):
    """An H&E image as IHC: weaker hematoxylin, no eosin, and DAB in the tissue where `marker` is 1."""
    density = np.log10(GLASS / pixels.clip(4, GLASS)).astype(np.float32)
    blue = counterstain * ((density @ hed_from_rgb[:, 0]).clip(0) + 0.15 * density.mean(axis=-1))
    brown = 0.7 * marker * (density.mean(axis=-1) / 0.15).clip(0, 1)
    mixed = blue[..., None] * rgb_from_hed[0] + brown[..., None] * rgb_from_hed[2]
    return (GLASS * 10**-mixed).round().astype(np.uint8)


def turned(pixels, degrees, mirror=False, scale=1.0, fill=GLASS):
    """Return the image on a canvas that holds all of it, and the function that moves (n, 2) points along."""
    height, width = pixels.shape[:2]
    linear = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2] * (-1 if mirror else 1, 1)
    corners = np.array([(0, 0), (width, 0), (0, height), (width, height)]) @ linear.T
    move = np.column_stack([linear, -corners.min(axis=0)])
    if scale < 1:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 / scale)
    size = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    return cv2.warpAffine(pixels, move, size, borderValue=(fill,) * 3), lambda xy: xy @ linear.T + move[:, 2]


def bent(pixels, rng, amount=0.008):
    """Return the image bent by about `amount` of its diagonal, and the function that moves points along."""
    shape = pixels.shape[:2]
    diagonal = np.hypot(*shape)
    field = np.dstack([smooth_field(rng, shape, diagonal / 9) for _ in "xy"]) * np.float32(amount * diagonal)
    grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in shape[::-1])))

    def move(xy):
        found = xy
        for _ in range(20):
            column, row = found.round().astype(int).clip(0, np.array(shape[::-1]) - 1).T
            found = xy - field[row, column]
        return found

    return cv2.remap(pixels, grid + field, None, cv2.INTER_LINEAR, borderValue=(GLASS,) * 3), move


def beside(pixels, control):
    """The image with other tissue on the glass to its right."""
    gap = pixels.shape[1] // 8
    shape = max(len(pixels), len(control)), pixels.shape[1] + gap + control.shape[1], 3
    glass = np.full(shape, GLASS, np.uint8)
    glass[: len(pixels), : pixels.shape[1]] = pixels
    glass[: len(control), -control.shape[1] :] = control
    return glass


def tissue(seed, shape=(360, 440)):
    """A synthetic H&E section. All have one outline, and the seed decides what lies within it."""
    rng = np.random.default_rng(seed)
    y, x = (np.indices(shape) / np.reshape(shape, (2, 1, 1))) - 0.5
    solid = (np.hypot(y, x) < 0.42 + 0.04 * np.sin(3 * np.arctan2(y, x))) & (
        smooth_field(rng, shape, 6) < 1.3
    )
    nuclei = (0.45 + 0.2 * smooth_field(rng, shape, 5) + 0.15 * smooth_field(rng, shape, 1.5)).clip(0.05)
    density = solid[..., None] * (nuclei[..., None] * rgb_from_hed[0] + 0.3 * rgb_from_hed[1])
    return (GLASS * 10**-density).round().astype(np.uint8)


def write_pair(folder, seed=0, mpp=4.0):
    """Write an H&E and its bent, rotated and mirrored IHC. Return them, the marker, and the true map."""
    rng, he = np.random.default_rng(seed + 100), tissue(seed)
    marker = smooth_field(rng, he.shape[:2], 25) > 0.3
    ihc, bend = bent(restained(he, marker), rng)
    ihc, move = turned(ihc, 115, mirror=True, scale=1.3)
    return SimpleNamespace(
        he=write_slide(folder / f"he{seed}.tif", he, mpp),
        ihc=write_slide(folder / f"ihc{seed}.tif", ihc, None),
        marker=Map(marker, mpp or 1.0),
        move=lambda xy: move(bend(np.asarray(xy, float))),
        points=np.mgrid[120:330:40, 100:270:40].reshape(2, -1).T.astype(float),
    )


def marker_result(pair):
    """A result whose attention, in cells of 64 µm, and whose tumor mask both follow the marker."""
    slide = open_slide(pair.he)
    attention = pair.marker.resample(blank_map(slide.extent, 64), average=True)
    mask = Map(np.where(pair.marker.values, TUMOR, STROMA).astype(np.uint8), pair.marker.cell)
    return Result.of(slide, attention={0.5: attention}, mask=mask)


def nuclei_field(seed, side=200.0, mpp=0.5, positive=0.3, radius=4.0, counterstain=0.35, cover=0.3):
    """A synthetic IHC field of `side` µm. Return its pixels, the nuclei's (y, x) in µm, and their DAB.

    The nuclei are grainy ellipses that may touch, on uneven cytoplasm. `positive` may depend on y and x.
    """
    rng = np.random.default_rng(seed)
    shape = (round(side / mpp),) * 2
    wanted = round(cover * side**2 / (np.pi * radius**2))
    places = rng.uniform(radius, side - radius, (4 * wanted, 2))
    radii = radius * rng.lognormal(0, 0.18, len(places))
    kept = np.ones(len(places), bool)
    for one, other in sorted(KDTree(places).query_pairs(4 * radius)):
        if kept[one] and math.dist(places[one], places[other]) < 0.95 * (radii[one] + radii[other]):
            kept[other] = False
    places, radii = places[kept][:wanted], radii[kept][:wanted]
    share = positive(*places.T) if callable(positive) else positive
    dab = (rng.random(len(places)) < share) * rng.uniform(0.3, 1.3, len(places))
    blue, brown = np.zeros((2, *shape), np.float32)
    for place, size, amount in zip(places, radii, dab, strict=True):
        axes = 2 * size / mpp * rng.uniform(1, 1.3) ** np.array([1, -1])
        ellipse = (place[::-1] / mpp - 0.5).tolist(), axes.tolist(), rng.uniform(0, 180)
        cv2.ellipse(blue, ellipse, counterstain * rng.uniform(0.6, 1.3), -1)
        cv2.ellipse(brown, ellipse, amount, -1)
    grain = (1 + 0.3 * smooth_field(rng, shape, 0.8 / mpp)).clip(0.1)
    cytoplasm = 0.06 + counterstain * 0.06 * smooth_field(rng, shape, 2 / mpp)
    blue = (blue * grain + cytoplasm).clip(0)
    density = blue[..., None] * rgb_from_hed[0] + (brown * grain)[..., None] * rgb_from_hed[2]
    light = cv2.GaussianBlur(GLASS * 10**-density, (0, 0), 0.4 / mpp) + rng.normal(0, 1.5, density.shape)
    return light.round().clip(0, 255).astype(np.uint8), places, dab


def paired_nuclei(found, marked, reach=4.0):
    """Return the rows of the most one-to-one pairs of points that lie within `reach` of each other."""
    distances = cdist(found, marked)
    rows, columns = linear_sum_assignment(np.where(distances <= reach, distances, 1e6))
    near = distances[rows, columns] <= reach
    return rows[near], columns[near]


def write_counted_pair(folder):
    """Write an H&E and its turned IHC with a control beside it, at 1 µm/px. Return them and the true nuclei.

    60% of the nuclei are positive in the H&E's left half, which `result` calls tumor, and 10% in its right.
    The result attends most to the left edge.
    """
    pixels, places, dab = nuclei_field(0, 1100, 1.0, lambda y, x: np.where(x < 550, 0.6, 0.1))
    he = cv2.resize(tissue(0), (1100, 900), interpolation=cv2.INTER_NEAREST)
    solid = he[..., 0] < GLASS
    ihc = np.where(solid[..., None], pixels[:900], np.uint8(GLASS))
    ihc = beside(np.rot90(ihc), nuclei_field(1, 300, 1.0, positive=1)[0])
    on_tissue = Map(solid, 1.0).at(*places.T)
    slide = open_slide(write_slide(folder / "he.tif", he, 1.0))
    x = np.broadcast_to(np.arange(22) * 50.0, (18, 22))
    attention = Map(np.where(solid[25::50, 25::50], -x / 100, np.nan), 50.0)
    mask = Map(np.where(x < 550, TUMOR, STROMA).astype(np.uint8), 50.0)
    return SimpleNamespace(
        he=slide.path,
        ihc=write_slide(folder / "Ki67.tif", ihc, 1.0, compression="zlib"),
        result=Result.of(slide, attention={1.0: attention}, mask=mask),
        places=places[on_tissue],
        positive=dab[on_tissue] > 0,
    )
