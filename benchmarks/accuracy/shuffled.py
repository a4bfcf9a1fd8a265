"""Training on shuffled labels, where the held-out AUC's interval must cover 0.5."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_msdamil as msd


def main(cohort: Path):
    cases = msd.read_cohort(cohort)
    order = np.random.default_rng(0).permutation(len(cases))
    shuffled = [replace(case, label=cases[i].label) for case, i in zip(cases, order, strict=True)]
    print(msd.train(shuffled).summary())
