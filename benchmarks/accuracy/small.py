"""Small cohorts from tune.csv: three carcinomas against forty, and how often random labels look learnt."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_msdamil as msd
from benchmarks.accuracy._heads import ours
from benchmarks.accuracy._rows import CARCINOMA, OTHER, Cohorts
from napari_msdamil.cohort.splits import patient_folds
from napari_msdamil.evaluation.endpoints.classes import ClassEndpoint
from napari_msdamil.evaluation.metrics.summary import held_out


def folds_of(slides, count, settings):
    cases = [msd.Case(Path(each.patient), str(each.target), each.patient) for each in slides]
    slides = np.array(slides)
    folds = patient_folds(cases, count, 0)
    return cases, [
        (each.test, ours([*slides[each.train]], [*slides[each.validation]], settings)) for each in folds
    ]


def three_against_forty(tune, settings, random):
    """Return the recall and the specificity on the other patients."""
    rare, common = (random.permutation(np.flatnonzero(tune.targets == each)) for each in (CARCINOMA, OTHER))
    folds = folds_of([tune.examples[i] for i in (*rare[:3], *common[:40])], 3, settings)[1]

    def right(index):
        return (
            np.mean([score(tune.examples[index]) for _, score in folds], axis=0).argmax()
            == tune.targets[index]
        )

    return np.mean([*map(right, rare[3:])]), np.mean([*map(right, common[40:])])


def misses_chance(tune, settings, random):
    """Whether the AUC's interval leaves out 0.5, as it is reported and as a plain bootstrap would have it."""
    chosen = random.choice(len(tune.examples), random.integers(12, 41), replace=False)
    slides = [replace(tune.examples[index], target=place % 2) for place, index in enumerate(chosen)]
    cases, folds = folds_of(slides, 5, settings)
    scores = {index: score(slides[index]) for rows, score in folds for index in rows}
    answers = np.array([scores[index] for index in sorted(scores)])
    aucs = [
        held_out(ClassEndpoint(["0", "1"]), cases, answers, 0, crossed=each)["auc"] for each in (True, False)
    ]
    return [not auc["low"] <= 0.5 <= auc["high"] for auc in aucs]


def main(runs: int = 200, augment: int | None = None):
    settings = msd.Settings(augment=augment).resolved()
    tune = Cohorts(Path(), settings).tune
    random = np.random.default_rng(0)
    recalls, specificities = np.transpose([three_against_forty(tune, settings, random) for _ in range(20)])
    print(
        f"3 against 40, 20 times: recall {recalls.mean():.3f} (lowest {recalls.min():.3f}), "
        f"specificity {specificities.mean():.3f}",
        flush=True,
    )
    reported, plain = np.sum([misses_chance(tune, settings, random) for _ in range(runs)], axis=0)
    print(f"Random labels: the interval misses 0.5 in {reported} of {runs} runs; unwidened, in {plain}")
