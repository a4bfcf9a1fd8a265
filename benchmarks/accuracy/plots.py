"""How often the plot's tests, and training's own log-rank test, find something in noise.

Each test should give p < 0.05 in 5% of the cohorts. Clinical columns are drawn independently, skewed and with
ties, and a third of the patients have two slides. For a model's answers, each cohort draws new labels and
trains the default model on random features, which are drawn anew for every fiftieth cohort.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

import napari_msdamil as msd
from benchmarks.measures import empty_cache
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.roles import assign
from napari_msdamil.core.progress import Progress
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.cases.training import OUT_OF_FOLD
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.table import sources
from napari_msdamil.storage.table.table import Table
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.plot.plot import plot_of
from napari_msdamil.workflows.train.dataset import checked, prepare
from napari_msdamil.workflows.train.fit import fit

CLINICAL = (
    ("sex", "size", None),
    ("stage", "size", None),
    ("age", "size", None),
    ("sex", "kind", None),
    ("stage", "kind", None),
    ("sex", "months", "died"),
    ("stage", "months", "died"),
    ("age", "months", "died"),
)
ANSWERS = {
    "kind": [(x, f"m: {y}", None) for x in ("kind", "like kind", "sex") for y in ("p_b", "prediction")],
    "stage": [("stage", "m: p_III", None), ("stage", "m: prediction", None)],
    "age": [("age", "m: prediction", None), ("size", "m: prediction", None)],
    "months": [("m: risk", "months", "died"), ("m: prediction", "months", "died"), ("m: risk", "age", None)],
}
REDRAWN = 50
TASKS = {"age": "regression", "months": "survival"}


def noise(random, patients, folder=Path()):
    cases = []
    for patient in range(patients):
        kind = int(random.random() < 0.4)
        columns = {
            "kind": "ab"[kind],
            "like kind": "ab"[kind ^ (random.random() < 0.15)],
            "sex": random.choice(["F", "M"]),
            "stage": random.choice(["I", "II", "III"], p=[0.4, 0.35, 0.25]),
            "age": str(random.integers(40, 85)),
            "size": f"{random.lognormal():.1f}",
            "months": f"{random.exponential(20):.1f}",
            "died": str(int(random.random() < 0.7)),
        }
        for name in (f"{patient}-{slide}" for slide in range(1 + (patient % 3 == 0))):
            files = {"slide": folder / f"{name}.svs", "features": folder / f"{name}.h5"}
            cases.append(msd.Case(**files, patient=f"p{patient}", mpp=0.5, columns=columns, key=name))
    return cases


def table_of(cases, entries=None):
    columns = [*sources.case_columns(cases)]
    columns += sources.clinical_columns([Record(case, {}, ()) for case in cases])
    columns += sources.answer_columns("m", entries or [])
    answers = {"m": {each.case.key: each for each in entries}} if entries else {}
    return Table([[case] for case in cases], sources.distinct(columns), answers)


def random_features(random, cases):
    for case in cases:
        with h5py.File(case.features, "w") as file:
            file["features"] = (random.normal(size=(12, 32)) + 0.3 * random.normal(size=32)).astype("f4")
    cases = assign(cases, Choices(label="kind"))
    return prepare(cases, with_imported(msd.Settings(), cases, Progress()), Progress())


def trained(dataset, cases, column):
    """Return the cases with their out-of-fold answers, as predicting them would give, and the figures."""
    cases = assign(cases, Choices(label=column, event="died" if column == "months" else None))
    settings = replace(dataset.tools.settings, task=TASKS.get(column))
    cases, task = checked(cases, settings)
    folds = task.folds(cases, min(settings.folds, task.most_folds(cases)), settings.seed)
    model, results = fit(replace(dataset, cases=cases, task=task), folds, settings, Progress())[:2]
    numbers = {index: number for number, fold in enumerate(folds, 1) for index in fold.test.tolist()}
    entries = [
        Entry(case, Path(), replace(results[at], out_of_fold=True, notes=[OUT_OF_FOLD.format(numbers[at])]))
        for at, case in enumerate(cases)
    ]
    return cases, entries, model.held_out


def tests_of(table, pairs):
    plots = {f"{y} by {x}": plot_of(table, x, y, event) for x, y, event in pairs}
    return {(title, plot.test): plot.p for title, plot in plots.items()}


def of_models(column, seeds, patients):
    for batch in (seeds[at : at + REDRAWN] for at in range(0, len(seeds), REDRAWN)):
        random = np.random.default_rng([list(ANSWERS).index(column), batch[0]])
        with empty_cache() as folder:
            dataset = random_features(random, noise(random, patients, folder))
            for _ in batch:
                cases, entries, figures = trained(dataset, noise(random, patients, folder), column)
                own = {("as training prints it", "Log-rank"): figures.get("log_rank_p")}
                yield tests_of(table_of(cases, entries), ANSWERS[column]) | own


def report(title, cohorts):
    found = defaultdict(list)
    for name, p in (each for tests in cohorts for each in tests.items() if each[1] is not None):
        found[name].append(p < 0.05)
    for (pair, test), hits in found.items():
        print(f"{title:22}{pair:32}{test:16}{np.mean(hits):6.1%} of {len(hits)}", flush=True)


def main(cohorts: int = 2000, models: int = 600, patients: int = 40, seed: int = 0, label: str = ""):
    drawn = (noise(np.random.default_rng(each), patients) for each in range(seed, seed + cohorts))
    report("Clinical columns", (tests_of(table_of(cases), CLINICAL) for cases in drawn))
    with mock.patch("napari_msdamil.evaluation.metrics.patients.RESAMPLES", 1):
        for column in [label] if label else ANSWERS:
            report(f"A model of {column}", of_models(column, range(seed, seed + models), patients))
