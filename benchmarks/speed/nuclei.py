"""Time and memory to count the nuclei of a large section.

The H&E is made of colon fields. IHC is written if it does not exist: the real Ki67 crop, repeated over the
H&E's tissue and as dark as that is at low power, so that the two align.
"""

from pathlib import Path
from time import perf_counter, process_time

import cv2
import numpy as np
import tifffile
from sections import GLASS

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.generated import colon_slide
from benchmarks.measures import Stopwatch, empty_cache, in_new_process, peak_gb
from napari_msdamil.ihc.counting.fields import NUCLEAR
from napari_msdamil.ihc.counting.sampling import count_marker, fields_of
from napari_msdamil.ihc.counting.shares import Count

TILE, CROP, OVERVIEW = 256, 768, 32


def write_ihc(he: str, path: str) -> None:
    slide = msd.open_slide(he)
    crop = msd.open_slide(DATA / "formats/ome-tiff/OS-2-ndpi.ome.tif").read((20, 100), (CROP, CROP), 0.5)
    crop = (crop / (226, 224, 235)).clip(0, 1).astype(np.float32)
    shade = 1 - slide.thumbnail(slide.shape[0] // OVERVIEW)[0][..., 0].astype(np.float32) / 244

    def tiles(down, side):
        small = np.tile(cv2.resize(crop, (CROP // down,) * 2, interpolation=cv2.INTER_AREA), (8, 8, 1))
        reach = TILE * down // OVERVIEW
        for row, column in np.ndindex(*(-(-side // TILE),) * 2):
            own = np.zeros((reach, reach), np.float32)
            part = shade[row * reach : (row + 1) * reach, column * reach : (column + 1) * reach]
            own[: len(part), : part.shape[1]] = part
            if own.max() < 0.02:
                yield np.full((TILE, TILE, 3), GLASS, np.uint8)
                continue
            y, x = (each * TILE % (CROP // down) for each in (row, column))
            own = cv2.resize(own, (TILE, TILE))[..., None]
            light = small[y : y + TILE, x : x + TILE] ** (own > 0.02) * (
                1 - own * np.float32([0.6, 0.5, 0.2])
            )
            yield (GLASS * light).clip(0, 255).astype(np.uint8)

    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for down in (1, 4, 16):
            side = slide.shape[0] // down
            layout = {
                "shape": (side, side, 3),
                "dtype": "uint8",
                "tile": (TILE, TILE),
                "subfiletype": int(down > 1),
            }
            size = {"resolution": (20_000 / down,) * 2, "resolutionunit": "centimeter"}
            writer.write(
                tiles(down, side), photometric="rgb", compression="jpeg", metadata=None, **layout, **size
            )


def after_aligning(he: str, ihc: str) -> str:
    compare = msd.compare
    with Stopwatch() as aligning:
        comparison = compare(he, ihc)
    lines = [f"align and score: {aligning}"]
    began, cpu = perf_counter(), process_time()

    def listen(event):
        if isinstance(event, Count):
            lines.append(
                f"{event}, after {perf_counter() - began:.1f} s ({process_time() - cpu:.1f} s of CPU)"
            )

    with Stopwatch() as watch:
        fields = fields_of(comparison, NUCLEAR)
        count = count_marker(comparison, fields, msd.Progress(listen))
        listen(count)
    area = comparison.shared.values.sum() * comparison.shared.cell**2 / 1e6
    lines.append(f"{len(count.objects):,} nuclei in {area:.0f} mm²")
    lines.append(f"{area / watch.seconds:.1f} mm² a second ({area / watch.cpu:.1f} a second of CPU)")
    with Stopwatch() as again:
        count_marker(comparison, fields_of(comparison, NUCLEAR), msd.Progress())
    return "\n".join([*lines, f"again, from the cache: {again}", f"peak {peak_gb():.2f} GB"])


def main(he: Path, ihc: Path) -> None:
    colon_slide(he, 40_000)
    if not ihc.exists():
        in_new_process(write_ihc, he, ihc)
    with empty_cache():
        print(in_new_process(after_aligning, he, ihc))
