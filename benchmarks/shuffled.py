"""Training on shuffled labels, where the held-out AUC's interval must cover 0.5.

python benchmarks/shuffled.py DATA/colon/cohort.csv
"""

import sys
from dataclasses import replace

import numpy as np

import napari_msdamil as msd

cases = msd.read_cohort(sys.argv[1])
order = np.random.default_rng(0).permutation(len(cases))
print(
    msd.train([replace(case, label=cases[i].label) for case, i in zip(cases, order, strict=True)]).summary()
)
