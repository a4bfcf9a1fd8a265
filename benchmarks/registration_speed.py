"""Time and memory to align a large pair: `python benchmarks/registration_speed.py HE IHC`.

IHC is written if it does not exist: the H&E restained, and rotated, with the same size and levels.
"""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import tifffile
import typer

import napari_msdamil as msd
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sections import GLASS, restained

TILE = 256
Mapping = Callable[[np.ndarray], np.ndarray]


def truth(shape: tuple[int, int]) -> Warp:
    """The map from the IHC's pixels back to the H&E's."""
    cos, sin = np.cos(np.radians(37)), np.sin(np.radians(37))
    linear, middle = np.array([[cos, -sin], [sin, cos]]), np.divide(shape[::-1], 2)
    return Warp(np.column_stack([linear, middle - linear @ middle]))


def write_ihc(he: Path, path: Path) -> None:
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
    began, cpu = time.perf_counter(), time.process_time()
    map_points = register(he, ihc)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    slide = msd.open_slide(he)
    pixels, step = slide.thumbnail(100)
    points = (np.argwhere(pixels.min(axis=-1) < 200)[:, ::-1] + 0.5) * step
    error = np.median(np.linalg.norm(truth(slide.shape).map_points(map_points(points)) - points, axis=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{seconds:.1f} s ({cpu:.1f} s of CPU), peak {peak:.2f} GB, median error {error:.1f} px"


def ours(he: Path, ihc: Path) -> Mapping:
    return msd.register(he, ihc).map_points


def with_scores(he: Path, ihc: Path) -> Mapping:
    return msd.compare(he, ihc).aligned.warp.map_points


def fresh(function: Callable[..., object], *arguments: object) -> object:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main(he: Path, ihc: Path) -> None:
    if not ihc.exists():
        fresh(write_ihc, he, ihc)
    print("register:", fresh(measure, ours, he, ihc))
    print("compare: ", fresh(measure, with_scores, he, ihc))


if __name__ == "__main__":
    typer.run(main)
