"""How often the plot's tests find something in noise.

Each test should give p < 0.05 in 5% of the cohorts. Clinical columns are drawn independently, skewed and with
ties, and a third of the patients have two slides. For a model's answers, each cohort has random features and
random labels, and is trained and predicted out-of-fold as in a study.
"""

from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np

import napari_msdamil as msd
from benchmarks.measures import empty_cache
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.roles import assign
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.table import sources
from napari_msdamil.storage.table.table import Table
from napari_msdamil.workflows.plot.plot import plot_of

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


def trained(random, cases, column):
    """Return the out-of-fold answers that training keeps. Predicting gives the same, and writes files."""
    for case in cases:
        with h5py.File(case.features, "w") as file:
            file["features"] = (random.normal(size=(12, 32)) + 0.3 * random.normal(size=32)).astype("f4")
    cases = assign(cases, Choices(label=column, event="died" if column == "months" else None))
    model = msd.train(cases, task=TASKS.get(column))
    items = list(model.training.values())
    entries = []
    for case, item in zip(model.cohort, items, strict=True):
        probabilities = dict(zip(model.classes, item["probabilities"]["all"], strict=True))
        task = model.task.of_fold(model.cutoffs, item["fold"])
        result = msd.Result(
            slide="", fingerprint="", mpp=1, probabilities=probabilities, task=task, out_of_fold=True
        )
        entries.append(Entry(case, Path(), result))
    return model.cohort, entries


def report(title, found):
    for (x, y, _), plots in found.items():
        tested = [each for each in plots if each.p is not None]
        rate = np.mean([each.p < 0.05 for each in tested])
        print(f"{title:22}{y + ' by ' + x:32}{tested[0].test:16}{rate:6.1%} of {len(tested)}", flush=True)


def main(cohorts: int = 1000, models: int = 300, patients: int = 40):
    found = defaultdict(list)
    for seed in range(cohorts):
        table = table_of(noise(np.random.default_rng(seed), patients))
        for pair in CLINICAL:
            found[pair].append(plot_of(table, *pair))
    report("Clinical columns", found)
    for number, (column, pairs) in enumerate(ANSWERS.items() if models else ()):
        found = defaultdict(list)
        for seed in range(models):
            random = np.random.default_rng([number, seed])
            with empty_cache() as folder:
                table = table_of(*trained(random, noise(random, patients, folder), column))
            for pair in pairs:
                found[pair].append(plot_of(table, *pair))
        report(f"A model of {column}", found)
