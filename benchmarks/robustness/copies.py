"""How many copies of colon slides, saved again or cropped, training finds under a second patient.

Each copy is a JPEG of quality 50. A crop keeps about 60% of the slide, off the patch grid.
"""

import re
import tempfile
from pathlib import Path

import numpy as np
from imagecodecs import jpeg_decode, jpeg_encode

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.slides.writer import write_slide


def copy_of(case: msd.Case, path: Path, cropped: bool) -> msd.Case:
    slide = case.open_slide()
    height, width = slide.shape
    pixels = np.asarray(slide.levels[0])
    if cropped:
        pixels = np.ascontiguousarray(pixels[height // 7 + 1 : height * 9 // 10, width // 5 + 2 :])
    return msd.Case(
        write_slide(path, jpeg_decode(jpeg_encode(pixels, level=50)), slide.mpp), case.label, path.stem
    )


def main(copies: int = 10) -> None:
    cases = msd.read_cohort(DATA / "colon" / "tune.csv")
    for kind in ("saved-again", "cropped"):
        originals = cases[kind == "cropped" :: len(cases) // copies][:copies]
        with tempfile.TemporaryDirectory() as folder:
            made = [
                copy_of(case, Path(folder) / f"{kind}-{case.slide.name}", kind == "cropped")
                for case in originals
            ]
            try:
                msd.train([*cases, *made])
                message = ""
            except msd.InputError as error:
                message = str(error)
        right = re.findall(rf"(c\d+\.tiff) and .*{kind}-\1", message)
        wrong = message.count(".tiff and ") - len(right)
        print(f"{kind}: {len(right)} of {copies} found, and {wrong} wrong pairs")
