"""How often a quick answer agrees with the full one.

MODEL is trained on colon/tune.csv. Large slides are drawn from the scored patches of TABLE: each coarse patch
with the fine ones within it, from eight patients without carcinoma, and in a focus from one with it. HALF
takes every second slide, from the first or the second on. Any SLIDES are predicted both ways as they are.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import napari_msdamil as msd
from benchmarks.accuracy.provisional import RADIUS, enlarged
from napari_msdamil.workflows.predict import quick

FOCI = 0, 0.02, 0.05, 0.1
PATIENTS = 8


def nested(results):
    """Return the values of each coarse patch that lies wholly on tissue, and of its four fine ones."""
    coarse = []
    fine = []
    for (outputs,) in (each.all_outputs for each in results):
        within = KDTree(outputs.grids[0].centres()).query(outputs.grids[1].centres(), 4)[1]
        full = outputs.shares[1] >= min(0.8, outputs.shares[1].max())
        coarse.append(outputs.values[1][:, full])
        fine.append(outputs.values[0][:, within[full]])
    return np.concatenate(coarse, axis=1), np.concatenate(fine, axis=1)


def drawn(like, benign, tumor, share, random):
    radius = RADIUS * share**0.5
    angle = random.uniform(0, 2 * np.pi)
    middle = RADIUS + (RADIUS - radius) * random.random() ** 0.5 * np.array([np.sin(angle), np.cos(angle)])
    coarse, fine = (np.concatenate(each, axis=1) for each in zip(benign, tumor, strict=True))
    inside = np.hypot(*(like.grids[1].centres() - middle).T) < radius
    first = benign[0].shape[1]
    rows = random.integers(np.where(inside, first, 0), np.where(inside, coarse.shape[1], first))
    around = KDTree(like.grids[1].centres()).query(like.grids[0].centres())[1]
    values = [fine[:, rows[around], like.grids[0].cells % 2 @ [2, 1]], coarse[:, rows]]
    return replace(like, values=values, shares=[np.ones(len(grid)) for grid in like.grids])


def both_answers(outputs):
    rows = quick.sample(outputs, 0)
    seen = np.full_like(outputs.values[0], np.nan)
    seen[:, rows] = outputs.values[0][:, rows]
    estimate = quick.estimated(replace(outputs, values=[seen, outputs.values[1]]))
    return outputs.probabilities()[0], estimate.probabilities()[0]


def report(title, pairs):
    full, estimate = np.transpose(pairs)
    same = np.mean((full > 0.5) == (estimate > 0.5))
    near = np.mean(np.abs(full - estimate) <= 0.05)
    called = f"{np.sum(full > 0.5)} of {len(full)} are called carcinoma"
    print(f"{title}: the same class in {same:.1%}, within 0.05 in {near:.1%}; {called}", flush=True)


def main(model: Path, table: Path, half: int = 1, each: int = 100, slides: list[Path] | None = None):
    model = msd.load_model(model)
    random = np.random.default_rng(half)
    cases = msd.read_cohort(table)[half::2]
    benign, tumors = (
        np.array([msd.predict(model, case.slide) for case in cases if case.label == label])
        for label in ("other", "carcinoma")
    )
    like = enlarged(benign[0].all_outputs[0], random)
    every = []
    for share in FOCI:
        pairs = []
        for _ in range(each):
            sources = random.choice(benign, PATIENTS, replace=False), random.choice(tumors, 1)
            pairs.append(both_answers(drawn(like, *map(nested, sources), share, random)))
        report(f"A focus of {share:.0%}", pairs)
        every += pairs
    report("All", every)
    for slide in slides or ():
        estimate, full = (msd.predict(model, slide, quick=is_quick) for is_quick in (True, False))
        print(
            slide.name, *(f"{each.probabilities['carcinoma']:.3f}" for each in (full, estimate)), flush=True
        )
