"""Regression and survival on colon: trained on tune.csv, and scored on report.csv.

The number is each slide's share of carcinoma fields. The times are simulated from it: the hazard rises
20-fold from a share of 0 to 1, and censoring is independent of it. Shuffled targets must give chance.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.evaluation.metrics.summary import describe, held_out

HAZARD_RATIO = 20
MONTHS = 120


def with_shares(table: str) -> list[msd.Case]:
    fields = pd.read_csv(DATA / "colon" / "fields.csv")
    shares = fields.diagnosis.eq("Adenocarcinoma").groupby(fields.slide).mean()
    cases = msd.read_cohort(DATA / "colon" / table)
    return [msd.Case(case.slide, f"{shares[case.slide.stem]:.4f}", case.patient) for case in cases]


def simulated(cases: list[msd.Case], random: np.random.Generator) -> list[msd.Case]:
    """Whole months, so that there are ties."""
    shares = np.array([case.label for case in cases], float)
    events = np.ceil(random.exponential(MONTHS / HAZARD_RATIO**shares))
    ends = np.ceil(random.uniform(0, 2 * MONTHS, len(cases)))
    return [
        replace(case, label=f"{min(event, end):g}", event=bool(event <= end))
        for case, event, end in zip(cases, events, ends, strict=True)
    ]


def shuffled(cases: list[msd.Case], random: np.random.Generator) -> list[msd.Case]:
    others = [cases[at] for at in random.permutation(len(cases))]
    return [
        replace(case, label=each.label, event=each.event) for case, each in zip(cases, others, strict=True)
    ]


def main(seed: int = 0, augment: int | None = None) -> None:
    random = np.random.default_rng(seed)
    tune = with_shares("tune.csv")
    report = with_shares("report.csv")
    shares = [float(case.label or "") for case in report]
    cohorts = {"regression": (tune, report), "survival": (simulated(tune, random), simulated(report, random))}
    for task, (known, new) in cohorts.items():
        model = msd.train(known, task=task, augment=augment)
        results = [msd.predict(model, case.slide) for case in new]
        print(f"{task}, on report.csv")
        print(describe(held_out(model.task.endpoint, new, np.array([each.answer for each in results]), 0)))
        print(f"  Spearman with the share: {spearmanr([each.scores[0] for each in results], shares)[0]:.3f}")
        print(f"{task}, with shuffled targets, on the folds of tune.csv")
        print(describe(msd.train(shuffled(known, random), task=task, augment=augment).held_out), flush=True)
