"""From features to a paper, through the API and as commands, on TCGA's breast cancers.

Four of the five site folds make the study, and the fifth validates its model. SHARE of the slides take part.
A command's time includes starting Python. Each way has an empty cache.
"""

import subprocess
import sys
from time import perf_counter

import pandas as pd

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.measures import empty_cache

MSDAMIL = [sys.executable, "-c", "from napari_msdamil.cli import main; main()"]
FEATURES = DATA / "tcga" / "features"


def tables(folder, share):
    rows = pd.read_csv(DATA / "tcga" / "breast.csv").sample(frac=share, random_state=0)
    rows = rows.rename(columns={"subtype": "label"})
    rows["features"] = [(FEATURES / name).with_suffix(".pt") for name in rows.slide]
    rows[rows.site_fold != 0].to_csv(folder / "old.csv", index=False)
    rows[rows.site_fold == 0].to_csv(folder / "new.csv", index=False)
    study = msd.open_study(folder / "study")
    study.add(msd.read_cohort(folder / "old.csv"))
    return study


def through_the_api(folder, study):
    model = msd.train(study.path)
    name = study.add_model(model, "m")
    yield "train"
    msd.predict_many(model, study.cases, study.results(name), out_of_fold=True)
    yield "predict"
    msd.save_patterns(msd.patterns(model, study), folder / "patterns")
    yield "patterns"
    msd.validate(model, folder / "new.csv", study.new_evaluation(), against=["age"])
    yield "validate"
    study.table().to_csv(folder / "table.csv")
    yield "table"
    msd.plot(study, "label", "m: p_ILC").save(folder / "plot.svg")
    yield "plot"
    msd.paper(study, folder / "paper")
    yield "paper"


def as_commands(folder, study):
    model = study.path / "models" / "m"
    for words in (
        ("train", study.path, "--out", model),
        ("predict", model, study.path, "--out", study.path / "results" / "m", "--out-of-fold"),
        ("patterns", model, study.path, "--out", folder / "patterns"),
        ("validate", model, folder / "new.csv", "--out", folder / "validation", "--against", "age"),
        ("table", study.path, "--out", folder / "table.csv"),
        ("plot", study.path, "label", "m: p_ILC", "--out", folder / "plot.svg"),
        ("paper", study.path, "--out", folder / "paper", "--validation", folder / "validation"),
    ):
        subprocess.run([*MSDAMIL, *words], check=True, stdout=subprocess.DEVNULL)
        yield words[0]


def main(share: float = 1.0):
    for way in (through_the_api, as_commands):
        with empty_cache() as folder:
            steps = way(folder, study := tables(folder, share))
            print(f"{way.__name__}, {len(study.cases)} slides")
            began = perf_counter()
            for name in steps:
                print(f"  {name}: {perf_counter() - began:.1f} s", flush=True)
                began = perf_counter()
