"""How far the default precision's answers lie from float32's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import napari_msdamil as msd
from napari_msdamil.storage.cases.inputs import as_cases


def main(model: Path, inputs: list[Path]):
    model = msd.load_model(model)
    rows = []
    exact = replace(model, settings=replace(model.settings, precision="fp32"))
    for case in as_cases(inputs):
        results = [msd.predict(each, case.slide, mpp=case.mpp) for each in (model, exact)]
        maps = np.array([np.concatenate([m.values.ravel() for m in r.attention.values()]) for r in results])
        maps = maps[:, np.isfinite(maps[0])]
        gap = np.ptp([list(each.probabilities.values()) for each in results], axis=0).max()
        rows.append((gap, spearmanr(*maps).statistic, maps.shape[1]))
    gaps, ranks, patches = np.array(rows).T
    print(f"{len(rows)} slides; probabilities differ by at most {gaps.max():.3f}")
    for title, some in (("20 patches or more", ranks[patches >= 20]), ("fewer", ranks[patches < 20])):
        if len(some):
            figures = (
                f"least {some.min():.3f}, median {np.median(some):.3f}, {(some < 0.98).sum()} below 0.98"
            )
            print(f"{len(some)} slides with {title}: attention's rank correlation: {figures}")
