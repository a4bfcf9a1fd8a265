"""Training on imported features: 1,000 slides of 10,000 x 1,536 generated ones, in TRIDENT's layout.

Each file is a window of one of two pools, so the features take 0.3 GB of disk in place of 60, and
reading them waits for no disk. Training needs 15 GB for its temporary files.
"""

from pathlib import Path

import h5py
import numpy as np

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, empty_cache, in_new_process, peak_gb

PATCHES, WIDTH, POOL = 10_000, 1536, 25_000
STATED = {"patch_size": 256, "patch_size_level0": 512, "target_magnification": 20}


def write(folder, slides):
    """Class b has a tenth of its patches shifted in 50 features."""
    random = np.random.default_rng(0)
    for label in "ab":
        pool = random.standard_normal((POOL, WIDTH), np.float32)
        pool[::10, :50] += label == "b"
        with h5py.File(Path(folder) / f"{label}.pool", "w") as file:
            file["features"] = pool
    for index, start in enumerate(random.choice(POOL - PATCHES, slides, replace=False)):
        source = h5py.VirtualSource(Path(folder) / f"{'ab'[index % 2]}.pool", "features", (POOL, WIDTH))
        window = h5py.VirtualLayout((PATCHES, WIDTH), np.float32)
        window[:] = source[start : start + PATCHES]
        with h5py.File(Path(folder) / f"{index}.h5", "w") as file:
            file.create_virtual_dataset("features", window).attrs["encoder"] = "generated"
            file.create_dataset("coords", data=512 * np.argwhere(np.ones((100, 100)))).attrs.update(STATED)


def main(slides: int = 1000):
    with empty_cache() as folder:
        in_new_process(write, folder, slides)
        cohort = [msd.Case(folder / str(i), "ab"[i % 2], f"patient {i}", mpp=0.25) for i in range(slides)]
        with Stopwatch() as watch:
            model = msd.train(cohort, features=folder)
    print(f"Training on {slides} slides: {watch}, peak {peak_gb():.1f} GB")
    print(model.summary().splitlines()[1])
