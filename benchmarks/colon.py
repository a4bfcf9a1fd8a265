"""A colon model's figures on the patients of report.csv, and which slides it calls unfamiliar.

msdamil train DATA/colon/tune.csv --out MODEL
python benchmarks/colon.py DATA MODEL [--unfamiliar]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd
from napari_msdamil.evaluation.metrics.summary import describe, held_out
from napari_msdamil.workflows.batch.runner import each_slide

IHC = {"serial_sections/[CKp]*.jpg": 0.5, "formats/ome-tiff/OS-2*": None}
"""The serial sections state no µm/px, and are read as the model's finest scale."""


def attention_aucs(data, cases, results):
    """Print how attention ranks carcinoma fields above the others, on the slides that have both."""
    fields, per_slide, pooled = pd.read_csv(data / "colon" / "fields.csv"), [], []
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


def unfamiliar(data, model):
    groups = {
        "lymphoma": [
            msd.open_slide(case.slide) for case in msd.read_cohort(data / "lymphoma" / "cohort.csv")
        ],
        "IHC": [msd.open_slide(path, mpp) for pattern, mpp in IHC.items() for path in data.glob(pattern)],
    }
    for name, slides in groups.items():
        flags = [msd.predict(model, slide).unfamiliar for slide in slides]
        print(f"Unfamiliar {name} slides: {sum(flags)} of {len(flags)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("--unfamiliar", action="store_true")
    args = parser.parse_args()
    model, cases = msd.load_model(args.model), msd.read_cohort(args.data / "colon" / "report.csv")
    results = each_slide("Predicting", cases, lambda case, _: msd.predict(model, case.slide), msd.Progress())
    scores = [
        [np.nan] * 2 if isinstance(each, str) else list(each.probabilities.values()) for each in results
    ]
    print(describe(held_out(cases, np.array(scores), model.classes, 0, "carcinoma")))
    print(f"Unfamiliar: {sum(getattr(each, 'unfamiliar', False) for each in results)} of {len(cases)}")
    if model.settings.method == "ms-da-mil":
        attention_aucs(args.data, cases, results)
    if args.unfamiliar:
        unfamiliar(args.data, model)


if __name__ == "__main__":
    main()
