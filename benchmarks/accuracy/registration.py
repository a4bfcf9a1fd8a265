"""Landmark error of aligning IHC with H&E, and the refusal of unrelated pairs."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np
from sections import bent, beside, restained, smooth_field, turned

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.ihc.registration.align import AlignmentError
from napari_msdamil.ihc.registration.landmarks import BENDING_PENALTY
from napari_msdamil.ihc.registration.warp import fit_bent
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.glass import glass_colour

MARKERS = ("CD31", "Cc10", "Ki67", "proSPC")
ORGANS = (
    "tumor_stroma/breast/images/1019.jpg",
    "tumor_stroma/lung/images/08.png",
    "tumor_stroma/lung/images/34.png",
    "colon/slides/c188.tiff",
    "colon/slides/c098.tiff",
    "formats/ome-tiff/OS-1-detail.ome.tif",
)
"""None of these was used to choose a setting."""
CONTROL = "formats/aperio/tcga-cr-7395-01a-01-ts1.svs"


def pixels_of(path: Path) -> np.ndarray:
    return msd.open_slide(path).thumbnail(1000)[0]


def landmarks_of(name: str) -> np.ndarray:
    return np.loadtxt(DATA / "serial_sections" / f"{name}.csv", delimiter=",", skiprows=1)


def registered(he: np.ndarray, ihc: np.ndarray) -> msd.Warp | None:
    with tempfile.TemporaryDirectory() as folder, suppress(AlignmentError):
        pair = enumerate((he, ihc))
        return msd.register(
            *(write_slide(Path(folder) / f"{i}.tif", each, None, compression="zlib") for i, each in pair)
        )
    return None


def error(he: np.ndarray, ihc: np.ndarray, points: np.ndarray, targets: np.ndarray, scale: float) -> float:
    """Return the median error in % of the diagonal, before any rescaling or rotation. NaN if refused."""
    if (warp := registered(he, ihc)) is None:
        return np.nan
    return 100 * np.median(np.linalg.norm(warp.map_points(points) - targets, axis=1)) / scale / diagonal(he)


def as_ihc(pixels: np.ndarray, rng: np.random.Generator, counterstain: float = 0.5) -> np.ndarray:
    return restained(pixels, smooth_field(rng, pixels.shape[:2], len(pixels) / 25) > 0.4, counterstain)


def diagonal(pixels: np.ndarray) -> float:
    return np.hypot(*pixels.shape[:2])


def on_glass(pixels: np.ndarray, margin: int) -> np.ndarray:
    return cv2.copyMakeBorder(
        pixels, *(margin,) * 4, cv2.BORDER_CONSTANT, value=glass_colour(pixels).tolist()
    )


def two_levels(he: np.ndarray, ihc: np.ndarray, points: np.ndarray, targets: np.ndarray) -> float:
    """Return the error of the worse level, each to either copy, with the IHC's second one upside down."""
    first, second = on_glass(he, 32), on_glass(ihc, 32)
    images = np.hstack([first, first]), np.hstack([second, second[::-1, ::-1]])
    copies = targets + 32, np.subtract(images[1].shape[1::-1], 33) - targets
    if (warp := registered(*images)) is None:
        return np.nan
    mapped = (warp.map_points(points + 32 + (x, 0)) for x in (0, first.shape[1]))
    misses = [min(np.median(np.linalg.norm(each - copy, axis=1)) for copy in copies) for each in mapped]
    return 100 * max(misses) / diagonal(he)


def real_pairs(rng: np.random.Generator) -> Iterator[tuple[str, list[float]]]:
    he, points = pixels_of(DATA / "serial_sections/HE.jpg"), landmarks_of("HE")
    sections = [(pixels_of(DATA / f"serial_sections/{name}.jpg"), landmarks_of(name)) for name in MARKERS]
    yield "a spline through the other landmarks", [landmark_floor(name) for name in MARKERS]
    yield "as scanned", [error(he, ihc, points, targets, 1) for ihc, targets in sections]
    for margin in (32, 100):
        framed = [
            error(on_glass(he, margin), on_glass(ihc, margin), points + margin, targets + margin, 1)
            for ihc, targets in sections
        ]
        yield (
            f"with {margin} px of glass",
            [each * diagonal(on_glass(he, margin)) / diagonal(he) for each in framed],
        )
    yield "two levels, one turned", [two_levels(he, ihc, points, targets) for ihc, targets in sections]
    control = as_ihc(pixels_of(DATA / CONTROL), rng, 1.0)
    for name, scale in (("2x", 2.0), ("0.5x", 0.5), ("control tissue", 1.0)):
        errors = []
        for ihc, targets in sections:
            moved, move = turned(ihc, rng.uniform(0, 360), True, scale, fill=255)
            errors.append(
                error(he, beside(moved, control) if scale == 1 else moved, points, move(targets), scale)
            )
        yield f"rotated, mirrored, {name}", errors


def landmark_floor(marker: str) -> float:
    """Return the error of a smooth fit to the landmarks themselves, on the tenth that it was not given."""
    points, targets = landmarks_of("HE"), landmarks_of(marker)
    height, width = msd.open_slide(DATA / "serial_sections/HE.jpg").shape
    misses = np.zeros(len(points))
    for fold in range(10):
        left = np.arange(len(points)) % 10 == fold
        warp = fit_bent(
            points[~left], targets[~left], np.ones((~left).sum()), (0, 0, width, height), BENDING_PENALTY
        )
        misses[left] = np.linalg.norm(warp.map_points(points[left]) - targets[left], axis=1)
    return 100 * np.median(misses) / np.hypot(height, width)


def synthetic_pair(he: np.ndarray, control: np.ndarray | None, rng: np.random.Generator) -> float:
    points = rng.permutation(np.argwhere(he.min(axis=-1) < 200))[:200, ::-1].astype(float)
    scale = 2 ** rng.uniform(-1, 1)
    ihc, bend = bent(as_ihc(he, rng, 0.5 if control is None else 0.15), rng, 0.012)
    ihc = ihc if control is None else beside(ihc, control)
    ihc, move = turned(ihc, rng.uniform(0, 360), rng.random() < 0.5, scale)
    return error(he, ihc, points, move(bend(points)), scale)


def main(seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    print(f"{'% of the diagonal':36}", *MARKERS, "mean")
    for name, errors in real_pairs(rng):
        print(f"{name:36}", *(f"{each:.2f}" for each in (*errors, np.mean(errors))), flush=True)
    organs = [pixels_of(DATA / name) for name in ORGANS]
    control = as_ihc(pixels_of(DATA / CONTROL), rng, 1.0)
    for name, other in (("synthetic IHC", None), ("synthetic, pale, with control", control)):
        print(f"{name:36}", *(f"{synthetic_pair(he, other, rng):.2f}" for he in organs), flush=True)
    unrelated = [(first, as_ihc(second, rng)) for first, second in list(permutations(organs, 2))[::3]]
    unrelated += [
        (he, pixels_of(DATA / f"serial_sections/{name}.jpg"))
        for he, name in zip(organs, MARKERS, strict=False)
    ]
    refused = sum(np.isnan(error(he, ihc, np.zeros((1, 2)), np.zeros((1, 2)), 1)) for he, ihc in unrelated)
    print(f"unrelated pairs refused: {refused} of {len(unrelated)}")
