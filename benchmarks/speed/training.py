"""Training from the cache at the paper's size, with default settings and generated features.

The first run fills WORK with 200 synthetic slides of 5,000 regions, and a cache of 7 GB.
"""

import os
from pathlib import Path

import numpy as np

import napari_msdamil as msd
from benchmarks.generated import generated_slide
from benchmarks.measures import Stopwatch, in_new_process, peak_gb
from napari_msdamil.encoding.features import missing
from napari_msdamil.workflows.embed import Tools, training_parts

SIDE, WIDTH = 71 * 224, 2048


def cohort(work, slides):
    return [msd.Case(work / f"{i}.tiff", "ab"[i % 2], f"patient {i}") for i in range(slides)]


def fill(work, slides):
    """Class b has a tenth of its regions shifted in 50 features."""
    tools, random = Tools.load(msd.Settings(), msd.Progress()), np.random.default_rng(0)
    pool = random.exponential(0.1, (20_000, WIDTH)).astype(np.float16)
    for seed, case in enumerate(cohort(Path(work), slides)):
        if not case.slide.exists():
            generated_slide(case.slide, SIDE, seed, quality=5)
        for patches, rows in training_parts(tools.survey(case, msd.Progress()), tools.settings):
            part = patches.take(rows) if patches.variant else patches
            if missing(part, tools.encoder):
                features = pool[random.integers(len(pool), size=len(part))]
                features[::10, :50] += 0.3 * (case.label == "b")
                tools.encoder.store_of(part).write(part.grid.cells, features)


def main(work: Path, slides: int = 200):
    work.mkdir(parents=True, exist_ok=True)
    os.environ["MSDAMIL_CACHE"] = str(work)
    in_new_process(fill, work, slides)
    with Stopwatch() as watch:
        model = msd.train(cohort(work, slides))
    print(f"Training on {slides} slides: {watch.seconds:.0f} s, peak {peak_gb():.1f} GB")
    print(model.summary().splitlines()[1])
