"""Whether patterns find an artefact, whether ignoring it works, and which patterns follow the site.

PART is traps, colon or lung. WORK keeps the slides that are made. The artefacts are synthetic.
"""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import tifffile
from PIL import Image
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd
from benchmarks import DATA, SHARED
from benchmarks.accuracy._artefacts import blur, bubble, chatter, fibres, pigment, scratches
from benchmarks.accuracy._rows import off_grid_table
from napari_msdamil.core.errors import SlideError
from napari_msdamil.methods.patterns.sites import explained
from napari_msdamil.methods.patterns.space import matching
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.stain import colour_moments
from napari_msdamil.workflows.patterns.report import pattern_table
from napari_msdamil.workflows.sources import pixels as pixel_source

sys.path.append(str(SHARED / "tools"))
MPP = 0.5


def touches(example):
    if not (path := example.slide.with_suffix(".fold.png")).exists():
        return False
    top, left = np.round((np.array(example.position) - example.side / 2) / MPP).astype(int)
    side = round(example.side / MPP)
    return np.asarray(Image.open(path))[top : top + side, left : left + side].any()


def auc(model):
    return "{value:.3f} ({low:.2f} to {high:.2f})".format(**model.held_out["auc"])


def traps(work):
    from trap_cohort import fold, write

    if not (table := work / "none" / "cohort.csv").exists():
        write(table.parent, 32, lambda pixels, random: (pixels, np.zeros(pixels.shape[:2], bool)))
    print(f"Without an artefact: AUC {auc(msd.train(table))}", flush=True)
    for artefact in (fold, bubble, chatter, blur, pigment, fibres, scratches):
        if not (table := work / artefact.__name__ / "cohort.csv").exists():
            write(table.parent, 32, artefact)
        before = msd.train(table)
        first = msd.patterns(before, table)[0]
        after = msd.train(table, ignore=[first])
        print(
            f"{artefact.__name__}: {sum(map(touches, first.examples))} of {len(first.examples)} examples "
            f"touch it. {first.facts()}. AUC {auc(before)}, then {auc(after)}; failed {len(after.failures)}",
            flush=True,
        )
        clicked = msd.similar(before, first.examples[0].slide, first.examples[0].position, table)
        print(
            f"  From a click on its first example: AUC {auc(msd.train(table, ignore=[clicked]))}", flush=True
        )


def with_folds(cases, folder):
    """Return the cases with a fold in every second carcinoma."""
    from trap_cohort import fold

    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    folded = {}
    for case in [each for each in cases if each.label == "carcinoma"][::2]:
        pixels, band = fold(tifffile.imread(case.slide), random)
        if not (path := folder / case.slide.name).exists():
            Image.fromarray(band).save(path.with_suffix(".fold.png"))
            write_slide(path, pixels, MPP)
        folded[case.slide] = path
    return [replace(case, slide=folded.get(case.slide, case.slide), name="") for case in cases]


def through_colour(model, pairs):
    """Print how far an ignored fold moves an answer, against normalising by the slide's colour without it."""
    rows = []
    for clean, folded in pairs:
        moments = colour_moments(slide := clean.open_slide(), msd.tissue(slide))
        with suppress(SlideError):
            own = msd.predict(model, folded.slide)
            with mock.patch.object(pixel_source, "_moments", return_value=moments):
                other = msd.predict(model, folded.slide)
            if own.ignored and other.ignored and np.array_equal(own.ignored.values, other.ignored.values):
                rows.append([each.probabilities["carcinoma"] for each in (own, other)])
    shifts = -np.diff(logit(rows))[:, 0]
    changed = np.diff(np.greater(rows, 0.5)).sum()
    print(
        f"Through its colour, in {len(rows)} slides that lose the same patches either way, the fold moves "
        f"log-odds of median {np.median(logit(rows)):.2f} by {shifts.mean():+.2f} on average, by a median of "
        f"{np.median(abs(shifts)):.2f} and at most {abs(shifts).max():.2f} either way. {changed} cross 0.5"
    )


def colon(work):
    cases = msd.read_cohort(DATA / "colon" / "tune.csv")
    clean = msd.train(cases)
    fields = pd.read_csv(DATA / "colon" / "fields.csv").set_index(["slide", "y", "x"])["diagnosis"]
    for pattern in [each for each in msd.patterns(clean, cases) if each.speaks_for == "carcinoma"][:3]:
        shares = []
        for examples in (pattern.examples, [*map(pattern.index.example, pattern.rows)]):
            corners = [(each.slide.stem, *(int(at / MPP) - 112 for at in each.position)) for each in examples]
            found = sum("carcinoma" in fields.get(corner, "") for corner in corners)
            shares.append(f"{found} of {len(examples)}")
        print(f"Pattern {pattern.number} in carcinoma fields: examples {shares[0]}, patches {shares[1]}")
    spoilt = with_folds(cases, work / "colon")
    models = {"Clean": clean, "With folds": msd.train(spoilt)}
    found = msd.patterns(models["With folds"], spoilt)
    folds = [each for each in found if np.mean([*map(touches, each.examples)]) > 0.5]
    for each in folds:
        print(
            f"Pattern {each.number} of {len(found)} is the fold. {each.facts()}. {each.selection.summary()}"
        )
    models["Folds ignored"] = msd.train(spoilt, ignore=folds)
    elsewhere = msd.read_cohort(DATA / "colon_elsewhere" / "cohort.csv")
    vectors = np.concatenate([msd.features(clean, each.slide)[MPP][1] for each in elsewhere])
    taken = np.any([matching(each.rule, vectors) for each in folds], axis=0)
    print(f"The rule takes {taken.mean():.1%} of the patches of colon_elsewhere, to which no fold was added")
    tested = msd.read_cohort(off_grid_table(work))
    for name, model in models.items():
        rows = msd.predict_many(model, tested, work / "results" / name, overwrite=True).dropna(
            subset="p_carcinoma"
        )
        score = roc_auc_score(rows["label"] == "carcinoma", rows["p_carcinoma"])
        print(f"{name}: AUC {score:.4f} on {len(rows)} of {len(tested)} clean slides off the grid.", end=" ")
        print(f"Training slides left out: {len(model.failures)}", flush=True)
    pairs = [each for each in zip(cases, spoilt, strict=True) if each[0].slide != each[1].slide]
    through_colour(models["Folds ignored"], pairs)


def lung(work):
    table = DATA / "tcga" / "lung.csv"
    given = {"label": "subtype", "features": DATA / "tcga" / "features"}
    model = msd.train(table, split="patient", **given)
    found = msd.patterns(model, table, **given)
    print(f"AUC {auc(model)}\n{pattern_table(found).drop(columns='name').to_string(index=False)}")
    sites = pd.Series([each.case.site for each in found.cohort.scans])
    first = ~pd.Series(found.cohort.patients).duplicated()
    labels = pd.Series(found.labels)[first]
    marked = []
    for seed in range(100):
        shuffled = sites[first].groupby(labels).transform(np.random.default_rng(seed).permutation)
        marked += [each.follows_site for each in explained(found.shares[first], labels, shuffled)]
    print(f"With the sites shuffled within each label, {np.mean(marked):.1%} of the patterns are marked")
    msd.save_patterns(found, work / "lung", overwrite=True)


def main(part: str, work: Path):
    {"traps": traps, "colon": colon, "lung": lung}[part](work)
