"""A colon model's figures on the patients of report.csv, and which slides it calls unfamiliar.

MODEL is trained on colon/tune.csv.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.core.errors import Failure
from napari_msdamil.evaluation.metrics.summary import describe, held_out
from napari_msdamil.workflows.batch.runner import each_slide

IHC = {"serial_sections/[CKp]*.jpg": 0.5, "formats/ome-tiff/OS-2*": None}
"""The serial sections state no µm/px, and are read as the model's finest scale."""


def attention_aucs(cases, results):
    """Print how attention ranks carcinoma fields above the others, on the slides that have both."""
    fields, per_slide, pooled = pd.read_csv(DATA / "colon" / "fields.csv"), [], []
    for case, result in zip(cases, results, strict=True):
        own = fields[fields.slide == case.slide.stem]
        truth = (own.diagnosis == "Adenocarcinoma").to_numpy()
        if truth.any() and not truth.all():
            logits = result.attention[0.5].at((own.y + 112) / 2, (own.x + 112) / 2)
            per_slide.append(roc_auc_score(truth, logits))
            pooled += zip(truth, logits, strict=True)
    print(
        f"Attention at 0.5 µm/px on {len(per_slide)} mixed slides: mean AUC {np.mean(per_slide):.3f}, "
        f"pooled {roc_auc_score(*zip(*pooled, strict=True)):.3f}"
    )


def count_unfamiliar(model):
    groups = {
        "lymphoma": [
            msd.open_slide(case.slide) for case in msd.read_cohort(DATA / "lymphoma" / "cohort.csv")
        ],
        "IHC": [msd.open_slide(path, mpp) for pattern, mpp in IHC.items() for path in DATA.glob(pattern)],
    }
    for name, slides in groups.items():
        flags = [msd.predict(model, slide).unfamiliar for slide in slides]
        print(f"Unfamiliar {name} slides: {sum(flags)} of {len(flags)}")


def main(model: Path, unfamiliar: bool = False):
    model = msd.load_model(model)
    cases = msd.read_cohort(DATA / "colon" / "report.csv")
    results = each_slide("Predicting", cases, lambda case, _: msd.predict(model, case.slide), msd.Progress())
    scores = [
        [np.nan] * 2 if isinstance(each, Failure) else list(each.probabilities.values()) for each in results
    ]
    print(describe(held_out(replace(model.task, positive="carcinoma"), cases, np.array(scores), 0)))
    print(f"Unfamiliar: {sum(getattr(each, 'unfamiliar', False) for each in results)} of {len(cases)}")
    if model.settings.method == "ms-da-mil":
        attention_aucs(cases, results)
    if unfamiliar:
        count_unfamiliar(model)
