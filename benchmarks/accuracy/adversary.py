"""What the adversary hides, on the synthetic demo cohort with colour normalisation and augmentation off.

A linear probe learns to name the slide from the adapted features of half of each training slide's patches,
and is scored on the other half. Chance is one in the number of slides. Figures are means over the folds
and both scales.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import napari_msdamil as msd
from napari_msdamil.cohort.splits import patient_folds
from napari_msdamil.demo.cohort import make_cohort
from napari_msdamil.workflows.train.dataset import prepare
from napari_msdamil.workflows.train.fit import fit


def lead_over_chance(network, scale, entries):
    inputs = [entry.inputs["whole"][0][scale] for entry in entries]
    with torch.no_grad():
        h = np.concatenate([network.extract(scale, each[np.arange(len(each))]) for each in inputs])
    slide = np.repeat(np.arange(len(inputs)), [len(each) for each in inputs])
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500, class_weight="balanced"))
    return balanced_accuracy_score(slide[1::2], probe.fit(h[::2], slide[::2]).predict(h[1::2])) - 1 / len(
        inputs
    )


def measure(dataset, settings):
    folds = patient_folds(dataset.cases, settings.folds, settings.seed)
    model = fit(dataset, folds, settings, msd.Progress())[0]
    leads = [
        [lead_over_chance(network, scale, [dataset.slides[i] for i in fold.train]) for scale in (0, 1)]
        for network, fold in zip(model.members[0].networks, folds, strict=True)
    ]
    auc, accuracy = (model.held_out[name]["value"] for name in ("auc", "balanced_accuracy"))
    print(
        f"α {settings.alpha[0]:g}: lead {np.mean(leads):.3f} (by scale {np.mean(leads, axis=0).round(3)}), "
        f"held-out AUC {auc:.3f}, balanced accuracy {accuracy:.3f}",
        flush=True,
    )


def main(work: Path, alphas: Annotated[list[float] | None, typer.Argument()] = None):
    settings = msd.Settings(normalise=False, augment=0).resolved()
    dataset = prepare(make_cohort(work), settings, msd.Progress())
    for alpha in alphas or (0, settings.alpha):
        measure(dataset, replace(settings, alpha=alpha))
