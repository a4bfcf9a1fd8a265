"""Preset fast beside torchmil's ABMIL, CLAM-SB and TransMIL and a mean-pooled probe, on the same features.

It prints AUC / balanced accuracy, as means over the seeds. All share the folds: a cross-validated slide is
scored by one fold, and any other by the mean of all five. WORK keeps the slides that it makes.
The peers need: pip install --no-deps torchmil tensordict einops orjson pyvers
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import napari_msdamil as msd
from benchmarks.accuracy._heads import HEADS
from benchmarks.accuracy._rows import ROWS, Cohorts
from napari_msdamil.cohort.splits import patient_folds, site_folds


def figures(targets, probabilities):
    auc = np.mean([roc_auc_score(targets == k, each) for k, each in enumerate(probabilities.T)])
    return auc, balanced_accuracy_score(targets, probabilities.argmax(axis=1))


def trained(head, cohort, settings):
    """Return each fold's test slides, and its way to score a slide."""
    if cohort.sites is None:
        folds = patient_folds(cohort.cases, 5, settings.seed)
    else:
        pairs = zip(cohort.cases, cohort.sites, strict=True)
        folds = site_folds([replace(case, site=str(site)) for case, site in pairs], settings.seed)
    slides = np.array(cohort.examples)
    return [(fold.test, head([*slides[fold.train]], [*slides[fold.validation]], settings)) for fold in folds]


def measured(folds, cohort, test):
    if test:
        return figures(test.targets, np.mean([[*map(score, test.examples)] for _, score in folds], axis=0))
    scores = {index: score(cohort.examples[index]) for rows, score in folds for index in rows}
    return figures(cohort.targets, np.array([scores[index] for index in sorted(scores)]))


def main(
    work: Path,
    rows: str = ",".join(ROWS),
    heads: str = ",".join(HEADS),
    seeds: int = 3,
    encoder: str | None = None,
    head: str = "auto",
    alpha: float | None = None,
    augment: int | None = None,
    normalise: bool | None = None,
):
    settings = msd.Settings(encoder=encoder, head=head, alpha=alpha, augment=augment, normalise=normalise)
    settings = settings.resolved()
    cohorts = Cohorts(work, settings)
    models = {}
    columns = defaultdict(list)

    def cell(head, training, test, seed):
        cohort = getattr(cohorts, training)
        if (head, training, seed) not in models:
            models[head, training, seed] = trained(HEADS[head], cohort, replace(settings, seed=seed))
        return measured(models[head, training, seed], cohort, test and getattr(cohorts, test))

    def show(name, cells):
        print(f"| {name} |", *("{:.3f} / {:.3f} |".format(*each) for each in cells), flush=True)

    print("| Row |", *(f"{head} |" for head in heads.split(",")))
    for row in rows.split(","):
        for head in heads.split(","):
            columns[head].append(np.mean([cell(head, *ROWS[row], seed) for seed in range(seeds)], axis=0))
        show(row, [each[-1] for each in columns.values()])
    show("mean", [np.mean(each, axis=0) for each in columns.values()])
