"""Time and memory of predicting: the first time, again, and with another model on the same encoder.

python benchmarks/predicting.py COHORT SLIDE... [--encoder NAME]
"""

import argparse
import os
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from measures import peak_gb

import napari_msdamil as msd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cohort")
parser.add_argument("slides", nargs="+", type=Path, help="smallest first, since the peak is the process's")
parser.add_argument("--encoder")
given = parser.parse_args()
with tempfile.TemporaryDirectory() as os.environ["MSDAMIL_CACHE"]:
    first, other = (
        msd.train(given.cohort, encoder=given.encoder, epochs=2, augment=0, seed=s) for s in (0, 1)
    )
    for slide in given.slides:
        times = []
        for model in (first, first, other):
            began = perf_counter()
            result = msd.predict(model, slide)
            times.append(perf_counter() - began)
        patches = sum(np.isfinite(each.values).sum() for each in result.attention.values())
        text = "{:.1f} s, again {:.2f} s, another model {:.2f} s".format(*times)
        print(f"{slide.name}: {patches} patches, {text}, peak {peak_gb():.1f} GB", flush=True)
