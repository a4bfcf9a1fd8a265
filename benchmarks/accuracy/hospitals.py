"""TCGA's lung and breast cancers: how the defaults do at hospitals that the model has not seen.

PART is one of:
  heads      the folds of site_fold: the defaults, and each head with and without its adversary
  peers      the same folds: torchmil's ABMIL, CLAM-SB and TransMIL (see yardstick for their install)
  published  HIPT's ten splits, with attention-mil
  survival   HIPT's five folds for IDC and LUAD, with the defaults
  headline   train on three of lung's five site folds, and hold the printed AUC against that on the other two
Figures are means over the seeds.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.accuracy._heads import HEADS
from benchmarks.accuracy._rows import cohort_of
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.roles import assign_role
from napari_msdamil.cohort.splits import given_folds
from napari_msdamil.methods.training.bags import Example, spread_bag
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.train.dataset import checked, prepare
from napari_msdamil.workflows.train.fit import fit, with_folds

ORGANS = ("lung", "breast")
VARIANTS = {
    "defaults": {},
    "ridge": {"head": "ridge"},
    "ridge, no adversary": {"head": "ridge", "alpha": 0},
    "network": {"head": "network"},
    "network, no adversary": {"head": "network", "alpha": 0},
}


def dataset_of(organ):
    """The features are read once, and every model is fitted as `train` would fit it."""
    settings = msd.Settings(features=DATA / "tcga" / "features")
    choices = Choices(label="subtype", split="none")
    cases = as_cases(DATA / "tcga" / f"{organ}.csv", choices, need_slides=not settings.features)
    return prepare(cases, with_imported(settings, cases, msd.Progress()), msd.Progress())


def subset(dataset, keep, **roles):
    """Return the cases for which `keep` holds, with other columns in these roles."""
    rows = [at for at, case in enumerate(dataset.cases) if keep(case.columns)]
    cases = [dataset.cases[at] for at in rows]
    for role, header in roles.items():
        cases = assign_role(cases, role, header)
    return replace(dataset, cases=cases, slides=[dataset.slides[at] for at in rows])


def trained(dataset, seed, **options):
    known = dataset.tools.settings
    settings = msd.Settings(encoder=known.encoder, scales=known.scales, seed=seed, **options).resolved()
    dataset = replace(dataset, task=checked(dataset.cases, settings)[1])
    folds = dataset.task.folds(dataset.cases, settings.folds, seed)
    return (*fit(dataset, folds, with_folds(settings, folds), msd.Progress()), folds)


def figure(task, cases, probabilities, name="auc"):
    return float(task.endpoint.measure(task.endpoint.patients(cases, np.array(probabilities)))[name, None][0])


def show(name, values):
    print(f"{name}: {np.mean(values):.3f}, from {np.round(values, 3).tolist()}", flush=True)


def heads(seeds, variants):
    for organ in ORGANS:
        dataset = subset(dataset_of(organ), bool, split="site_fold")
        for name in variants:
            models = [trained(dataset, seed, **VARIANTS[name])[0] for seed in seeds]
            show(f"{organ}, {name}", [each.held_out["auc"]["value"] for each in models])
            print(" ", models[0].trained_text())


def peers(seeds, _):
    for organ in ORGANS:
        dataset = subset(dataset_of(organ), bool, split="site_fold")
        slides = np.array(cohort_of(dataset).examples)
        for name in ("ABMIL", "CLAM-SB", "TransMIL"):
            values = []
            for seed in seeds:
                answers = np.zeros((len(slides), 2))
                for fold in given_folds(dataset.cases, seed):
                    score = HEADS[name](
                        [*slides[fold.train]], [*slides[fold.validation]], msd.Settings(seed=seed)
                    )
                    answers[fold.test] = [*map(score, slides[fold.test])]
                values.append(figure(dataset.task, dataset.cases, answers))
            show(f"{organ}, {name}", values)


def published(seeds, _):
    for organ in ORGANS:
        whole = dataset_of(organ)
        columns = [f"published_{number}" for number in range(10)]
        splits = [subset(whole, lambda row, own=own: row.get(own), split=own) for own in columns]
        values = [
            np.mean(
                [trained(each, seed, method="attention-mil")[0].held_out["auc"]["value"] for each in splits]
            )
            for seed in seeds
        ]
        show(organ, values)


def survival(seeds, _):
    """As HIPT's authors do, it gives the mean of the folds' own C-indices."""
    for organ, subtype in (("breast", "IDC"), ("lung", "LUAD")):

        def is_known(row, subtype=subtype):
            return row["subtype"] == subtype and all(map(row.get, ("published_survival", "months", "died")))

        dataset = subset(
            dataset_of(organ), is_known, label="months", event="died", split="published_survival"
        )
        values = []
        for seed in seeds:
            model, results, folds = trained(dataset, seed, task="survival")
            tests = [
                ([dataset.cases[at] for at in f.test], [results[at].answer for at in f.test]) for f in folds
            ]
            values.append(np.mean([figure(model.task, *test, "c_index") for test in tests]))
        show(subtype, values)


def headline(seeds, _):
    whole = dataset_of("lung")
    gaps = []
    held = []
    for seed in seeds:
        for three in combinations("01234", 3):
            model = trained(subset(whole, lambda row, three=three: row["site_fold"] in three), seed)[0]
            others = subset(whole, lambda row, three=three: row["site_fold"] not in three)
            answers = [answer(model.members[0], slide) for slide in others.slides]
            auc = figure(model.task, others.cases, answers)
            printed = model.held_out["auc"]
            gaps.append(printed["value"] - auc)
            held.append(printed["low"] <= auc <= printed["high"])
            print(
                seed, *three, f"printed {np.round([*printed.values()], 3)}, elsewhere {auc:.3f}", flush=True
            )
    print(f"Printed less elsewhere: {np.mean(gaps):+.3f} on average, and {np.abs(gaps).mean():.3f} in size.")
    print(f"The interval held it in {sum(held)} of {len(held)}.")


def answer(member, slide):
    bag = spread_bag(Example(None, "", slide.inputs["whole"]), 0, msd.Settings.regions)
    return member.placed([member.outputs(0, bag.read(0)).numpy()], [], [bag.shares(0)]).probabilities()


def main(part: str, seeds: int = 3, variant: list[str] | None = None):
    parts = {each.__name__: each for each in (heads, peers, published, survival, headline)}
    parts[part](range(seeds), variant or VARIANTS)
