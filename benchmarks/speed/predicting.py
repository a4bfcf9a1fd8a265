"""Time and memory of predicting: the first time, again, and with another model on the same encoder.

Give the smallest slide first, since the peak is the process's.
"""

from pathlib import Path

import numpy as np

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, empty_cache, peak_gb


def main(cohort: Path, slides: list[Path], encoder: str | None = None):
    with empty_cache():
        first, other = (msd.train(cohort, encoder=encoder, epochs=2, augment=0, seed=s) for s in (0, 1))
        for slide in slides:
            times = []
            for model in (first, first, other):
                with Stopwatch() as watch:
                    result = msd.predict(model, slide)
                times.append(watch.seconds)
            patches = sum(np.isfinite(each.values).sum() for each in result.attention.values())
            text = "{:.1f} s, again {:.2f} s, another model {:.2f} s".format(*times)
            print(f"{slide.name}: {patches} patches, {text}, peak {peak_gb():.1f} GB", flush=True)
