"""Time and memory to align a large pair of slides.

IHC is written if it does not exist: the H&E restained, and rotated, with the same size and levels.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tifffile
from sections import GLASS, restained

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, in_new_process, peak_gb
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp

TILE = 256
Mapping = Callable[[np.ndarray], np.ndarray]


def truth(shape: tuple[int, int]) -> Warp:
    """The map from the IHC's pixels back to the H&E's."""
    cos, sin = np.cos(np.radians(37)), np.sin(np.radians(37))
    linear, middle = np.array([[cos, -sin], [sin, cos]]), np.divide(shape[::-1], 2)
    return Warp(np.column_stack([linear, middle - linear @ middle]))


def write_ihc(he: str, path: str) -> None:
    slide = msd.open_slide(he)
    moved, glass = Aligned(slide, slide, truth(slide.shape)), np.full((TILE, TILE, 3), GLASS, np.uint8)

    def tiles(down: int, shape: list[int]) -> Iterator[np.ndarray]:
        overview = moved.read(
            (0, 0), (-(-shape[0] // TILE) * 8, -(-shape[1] // TILE) * 8), (TILE * down / 8,) * 2
        )
        for row, column in np.ndindex(overview.shape[0] // 8, overview.shape[1] // 8):
            if overview[row * 8 : row * 8 + 8, column * 8 : column * 8 + 8].min() > 235:
                yield glass
            else:
                pixels = moved.read((row * TILE * down, column * TILE * down), (TILE, TILE), (down, down))
                yield restained(pixels, column * TILE * down < 0.4 * slide.shape[1] + np.zeros((TILE, TILE)))

    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for down in (1, 4, 16):
            shape = [side // down for side in slide.shape]
            layout = {
                "shape": (*shape, 3),
                "dtype": "uint8",
                "tile": (TILE, TILE),
                "subfiletype": int(down > 1),
            }
            writer.write(tiles(down, shape), photometric="rgb", compression="jpeg", metadata=None, **layout)


def measure(register: Callable[[Path, Path], Mapping], he: Path, ihc: Path) -> str:
    with Stopwatch() as watch:
        map_points = register(he, ihc)
    slide = msd.open_slide(he)
    pixels, step = slide.thumbnail(100)
    points = (np.argwhere(pixels.min(axis=-1) < 200)[:, ::-1] + 0.5) * step
    error = np.median(np.linalg.norm(truth(slide.shape).map_points(map_points(points)) - points, axis=1))
    return f"{watch}, peak {peak_gb():.2f} GB, median error {error:.1f} px"


def register(he: str, ihc: str) -> str:
    return measure(lambda *pair: msd.register(*pair).map_points, Path(he), Path(ihc))


def compare(he: str, ihc: str) -> str:
    return measure(lambda *pair: msd.compare(*pair).aligned.warp.map_points, Path(he), Path(ihc))


def ihc_at(path: Path, he: Path) -> Path:
    if not path.exists():
        in_new_process(write_ihc, he, path)
    return path


def main(he: Path, ihc: Path) -> None:
    ihc_at(ihc, he)
    print("register:", in_new_process(register, he, ihc))
    print("compare: ", in_new_process(compare, he, ihc))
