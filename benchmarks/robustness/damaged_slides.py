"""Damage slide files at random, and check that each is refused by name or read as it now stands.

Each is opened, viewed, searched for tissue and read whole, in a process that must not crash, hang or grow.
What is read must equal the intact slide, apart from the tiles that are reported as damaged. Pixels may
differ unnoticed only where the format has no checksum, and then only in the tiles whose bytes were hit.
Nor has the index of a MIRAX slide a checksum, so a changed number in it can move an image.
"""

import faulthandler
import random
import shutil
import warnings
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import slide_files
import tifffile
from PIL import Image
from toys import toy_pixels

from benchmarks.measures import empty_cache, peak_gb
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.damage import scan
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.mask import cached_tissue

SECONDS = 60
MOST_GB = 1
PIXELS = np.ascontiguousarray(toy_pixels(0, dotted=True)[:600, 300:1200])
WRITERS = {
    "jpeg.svs": slide_files.write_svs,
    "deflate.tiff": lambda path, pixels: write_slide(path, pixels, 0.5, compression="zlib"),
    "jpeg2000.tiff": lambda path, pixels: write_slide(path, pixels, 0.5, compression="jpeg2000"),
    "strips.ome.tif": lambda path, pixels: tifffile.imwrite(path, pixels, compression="lzw", rowsperstrip=64),
    "dicom": slide_files.write_dicom,
    "image.ome.zarr": slide_files.write_zarr,
    "leica.scn": slide_files.write_leica,
    "mirax.mrxs": slide_files.write_mirax,
    "image.png": lambda path, pixels: Image.fromarray(pixels).save(path),
    "image.jpg": lambda path, pixels: Image.fromarray(pixels).save(path),
}
CHECKSUMMED = ("deflate.tiff", "image.png")
SOUND = {"refused", "intact", "damaged tiles left out", "changed within the tiles hit", "moved by an index"}


def damage(data: bytes, rng: random.Random) -> bytes:
    """Cut the data off, or overwrite a stretch. Half the time that is near an end, where the headers are."""
    near = rng.randrange(min(len(data), 1500))
    at = rng.choice([near, len(data) - 1 - near, rng.randrange(len(data)), rng.randrange(len(data))])
    size = min(rng.choice([1, 4, 64, 4096]), len(data) - at)
    filling = rng.choice([None, bytes(size), b"\xff" * size, rng.randbytes(size), rng.randbytes(size)])
    return data[:at] if filling is None else data[:at] + filling + data[at + size :]


def whole(slide: Slide) -> np.ndarray:
    return slide.pyramid.read((0, 0), slide.shape, (1, 1))


def outcome(path: Path, hit: Path, intact: Slide, expected: np.ndarray) -> str:
    try:
        slide = open_slide(path)
        with warnings.catch_warnings(action="ignore"):
            slide.levels[-1].compute()
        if not cached_tissue(open_slide(path, 0.5)).values.any():
            return "refused"  # as a blank slide is
        damaged, found = scan(slide.decoder, Progress()), whole(slide)
    except InputError as error:
        return "refused" if path.name in str(error) else "refused without the file's name"
    if slide.shape != intact.shape or slide.mpp not in (intact.mpp, None):
        return "moved by an index" if hit.name == "Index.dat" else f"read as {slide.shape} at {slide.mpp}"
    changed, level = cv2.absdiff(found, expected).max(axis=2) > 0, slide.source.levels[0]
    tiles = {(0, *each) for each in np.unique(np.argwhere(changed) // level.tile, axis=0).tolist()} - damaged
    if tiles:
        return (
            "changed within the tiles hit"
            if len(tiles) <= 2 and hit.name not in CHECKSUMMED
            else f"changed in {len(tiles)} tiles"
        )
    return "damaged tiles left out" if damaged else "intact"


def main(files: int = 1000, seed: int = 0, verbose: bool = False) -> None:
    outcomes = Counter()
    intact = {}
    start = peak_gb()
    with empty_cache() as scratch:
        for name, write in WRITERS.items():
            Path(scratch, name).mkdir()
            write(Path(scratch, name, name), PIXELS)
            intact[name] = (slide := open_slide(Path(scratch, name, name))), whole(slide)
        for index in range(files):
            name, rng = list(WRITERS)[index % len(WRITERS)], random.Random(f"{seed} {index}")
            copy = shutil.copytree(
                Path(scratch, name), Path(scratch, f"copy{index}"), copy_function=shutil.copy
            )
            hit = rng.choice(sorted(each for each in copy.rglob("*") if each.is_file()))
            hit.write_bytes(damage(hit.read_bytes(), rng))
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            outcomes[what := outcome(copy / name, hit, *intact[name])] += 1
            if what not in SOUND or verbose:
                print(f"file {index}, {hit.relative_to(copy)}: {what}")
            shutil.rmtree(copy)
    print(f"{files} damaged slides:", ", ".join(f"{n} {what}" for what, n in outcomes.items()))
    print(f"Memory grew by at most {(grown := peak_gb() - start):.2f} GB")
    raise SystemExit(bool(outcomes.keys() - SOUND) or grown > MOST_GB)
