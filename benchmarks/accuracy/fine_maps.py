"""How well evidence separates carcinoma fields from the others, pixel by pixel, off the grid.

MODEL is trained on colon/tune.csv. WORK keeps the slides that are moved off the grid.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd
from benchmarks.accuracy._rows import off_grid_table
from napari_msdamil.methods.fine import fine_map
from napari_msdamil.workflows.predict.explain import with_detail

STEP = 4


def pixel_auc(evidence, fields, mpp):
    """A pixel without a value, such as one in a lumen, counts as the lowest."""
    steps = np.arange(STEP / 2, 224, STEP)
    values = [
        evidence.at((each.y + steps[:, None]) * mpp, (each.x + steps) * mpp) for each in fields.itertuples()
    ]
    truth = np.repeat(fields.diagnosis == "Adenocarcinoma", len(steps) ** 2)
    return roc_auc_score(truth, np.nan_to_num(np.ravel(values), nan=-1e9))


def main(model: Path, work: Path):
    model = msd.load_model(model)
    table = off_grid_table(work)
    all_fields = pd.read_csv(table.with_name("fields.csv"))
    rows = []
    for case in msd.read_cohort(table):
        fields = all_fields[all_fields.slide == case.slide.stem]
        if (fields.diagnosis == "Adenocarcinoma").nunique() < 2:
            continue
        slide = case.open_slide()
        result = with_detail(model, slide, msd.predict(model, slide))
        patches = result.evidence("carcinoma")
        tissue = result.all_outputs[0].tissue
        ways = {
            "patches": patches,
            "interpolated": {scale: fine_map(each, scale, tissue) for scale, each in patches.items()},
            "fine": result.fine_evidence("carcinoma"),
        }
        rows += [
            (way, scale, pixel_auc(each, fields, slide.mpp))
            for way, maps in ways.items()
            for scale, each in maps.items()
        ]
    figures = pd.DataFrame(rows, columns=["map", "scale", "AUC"]).groupby(["scale", "map"]).AUC
    print(figures.agg(["mean", "sem", "min", "count"]).round(3))
