"""How much accuracy a model loses when held-out slides look as if from another laboratory.

`tune` compares settings within one table: five folds, where each test slide is also scored under two of
the shifts, and four clusters of the slides' own colours as held-out sites. `report` trains on one table
and scores every slide of --test under every shift. `ensemble` compares five networks with one. WORK keeps
the shifted slides.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

import napari_msdamil as msd
from napari_msdamil.cohort.splits import patient_folds, site_folds
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.augment import recompress, restain
from napari_msdamil.tissues.detection import find_tissue
from napari_msdamil.tissues.stain import colour_moments
from napari_msdamil.workflows.train.dataset import prepare
from napari_msdamil.workflows.train.fit import fit


def resized(pixels, factor):
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)


SHIFTS = {
    "hue +30°": lambda pixels: restain(pixels, hue=30),
    "hue -30°": lambda pixels: restain(pixels, hue=-30),
    "stain x1.5": lambda pixels: restain(pixels, strength=1.5),
    "faded x0.5": lambda pixels: restain(pixels, strength=0.5),
    "blur 1.2 px": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.2),
    "JPEG 25": lambda pixels: recompress(pixels, 25),
    "scale -15%": lambda pixels: resized(pixels, 0.85),
    "scale +15%": lambda pixels: resized(pixels, 1.15),
}
PLAIN = {"method": "attention-mil", "normalise": False, "augment": 0, "ensemble": False}
CANDIDATES = {
    "defaults": {},
    "no adversary": {"alpha": 0},
    "strong adversary": {"alpha": 1},
    "no views": {"augment": 0},
    "no views or normalising": {"augment": 0, "normalise": False},
    "no views; stage 3": {"augment": 0, "stage": 3},
    "no views; resnet18": {"augment": 0, "encoder": "resnet18.a1_in1k"},
    "plain attention MIL": PLAIN,
}


def shifted(case, shift, work):
    """Return the case with its slide rewritten, without loss, under a shift."""
    path = work / str(list(SHIFTS).index(shift)) / case.slide.name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        slide = msd.open_slide(case.slide)
        pixels = SHIFTS[shift](slide.pyramid.read((0, 0), slide.shape, (1, 1)))
        write_slide(path.with_suffix(".part"), pixels, slide.mpp, compression="zstd").rename(path)
    return replace(case, slide=path, name=str(path))


def figures(cases, results):
    """Return AUC, balanced accuracy and log loss for two classes."""
    first = min(case.label for case in cases)
    truth = np.array([case.label == first for case in cases])
    p = np.array([result.probabilities[first] for result in results])
    return roc_auc_score(truth, p), balanced_accuracy_score(truth, p > 0.5), log_loss(truth, p)


def with_colour_sites(cases):
    slides = [msd.open_slide(case.slide) for case in cases]
    colours = np.array([colour_moments(slide, find_tissue(slide))[3] for slide in slides])
    sites = KMeans(4, n_init=10, random_state=0).fit_predict((colours - colours.mean(0)) / colours.std(0))
    return [replace(case, site=f"colour {site}") for case, site in zip(cases, sites, strict=True)]


def with_shifted_copies(cases, settings, work):
    """Return a dataset of the cases, followed twice by each under one of the shifts."""
    dataset = prepare(cases, settings, msd.Progress())
    for offset in (0, len(SHIFTS) // 2):
        copies = [
            shifted(case, list(SHIFTS)[(i + offset) % len(SHIFTS)], work) for i, case in enumerate(cases)
        ]
        more = prepare(copies, replace(settings, augment=0), msd.Progress())
        dataset = replace(dataset, cases=dataset.cases + more.cases, slides=dataset.slides + more.slides)
    return dataset


def cross_validated(dataset, folds, settings):
    """Return the figures of the slides as they are, and of their shifted copies."""
    count = len(dataset.cases) // 3
    folds = [replace(fold, test=np.concatenate([fold.test + k * count for k in range(3)])) for fold in folds]
    results = fit(dataset, folds, settings, msd.Progress())[1]
    parts = range(count), range(count, 3 * count)
    return [figures([dataset.cases[i] for i in part], [results[i] for i in part]) for part in parts]


def tune(cases, work, names):
    cases = with_colour_sites(cases)
    print("AUC / balanced accuracy / log loss: folds | folds, shifted | colour sites | colour sites, shifted")
    for name in names:
        settings = msd.Settings(**CANDIDATES[name]).resolved()
        dataset = with_shifted_copies(cases, settings, work)
        splits = patient_folds(cases, 5, 0), site_folds(cases, 0)
        cells = [cell for folds in splits for cell in cross_validated(dataset, folds, settings)]
        print(
            f"{name:24}", *("{:.3f} / {:.3f} / {:.2f}".format(*cell) for cell in cells), sep=" | ", flush=True
        )


def ensemble(cases):
    """On each held-out colour site, compare the mean of five folds' networks with each network alone."""
    cases, rows = with_colour_sites(cases), {}
    for site in sorted({case.site for case in cases}):
        model = msd.train([case for case in cases if case.site != site])
        (member,) = model.members
        alone = [replace(model, members=[replace(member, networks=[each])]) for each in member.networks]
        for case in (case for case in cases if case.site == site):
            rows[case.slide] = [msd.predict(each, case.slide) for each in (model, *alone)]
    cells = [figures(cases, [rows[case.slide][k] for case in cases]) for k in range(6)]
    for name, cell in (("five networks", cells[0]), ("one network", np.mean(cells[1:], axis=0))):
        print(name, "{:.3f} / {:.3f} / {:.2f}".format(*cell))


def report(cases, tests, work):
    for name in ("defaults", "plain attention MIL"):
        model, accuracies = msd.train(cases, **CANDIDATES[name]), []
        for shift in ("none", *SHIFTS):
            slides = [case.slide if shift == "none" else shifted(case, shift, work).slide for case in tests]
            results = [msd.predict(model, slide) for slide in slides]
            auc, accuracy, _ = figures(tests, results)
            accuracies.append(accuracy)
            print(
                f"{name:20} {shift:12} AUC {auc:.3f}, balanced accuracy {accuracy:.3f}, "
                f"fall {accuracies[0] - accuracy:+.3f}",
                flush=True,
            )
        print(f"{name:20} mean fall {accuracies[0] - np.mean(accuracies[1:]):+.3f}")


def main(
    job: Literal["tune", "ensemble", "report"],
    table: Path,
    work: Path,
    test: Path | None = None,
    only: str = ",".join(CANDIDATES),
):
    if job == "tune":
        tune(msd.read_cohort(table), work, only.split(","))
    elif job == "ensemble":
        ensemble(msd.read_cohort(table))
    else:
        report(msd.read_cohort(table), msd.read_cohort(test), work)
