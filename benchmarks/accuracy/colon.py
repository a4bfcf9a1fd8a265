"""A colon model's figures off the grid and on another source's slides, and which slides it calls unfamiliar.

MODEL is trained on colon/tune.csv. WORK keeps the slides of report.csv that are moved off the grid.
"""

from pathlib import Path

import numpy as np

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.accuracy._rows import off_grid_table
from napari_msdamil.evaluation.metrics.summary import describe, held_out

IHC = {"serial_sections/[CKp]*.jpg": 0.5, "formats/ome-tiff/OS-2*": None}
"""The serial sections state no µm/px, and are read as the model's finest scale."""


def count_unfamiliar(model):
    groups = {
        "lymphoma": [
            msd.open_slide(case.slide) for case in msd.read_cohort(DATA / "lymphoma" / "cohort.csv")
        ],
        "skin": [msd.open_slide(DATA / "formats" / "aperio" / "CMU-1-Small-Region.svs")],
        "polyp": [msd.open_slide(DATA / "whole_slide" / "polyp.tiff", 0.21)],
        "IHC": [msd.open_slide(path, mpp) for pattern, mpp in IHC.items() for path in DATA.glob(pattern)],
    }
    for name, slides in groups.items():
        flags = [msd.predict(model, slide).unfamiliar for slide in slides]
        print(f"Unfamiliar {name} slides: {sum(flags)} of {len(flags)}")


def score(model, table):
    cases = msd.read_cohort(table)
    results = [msd.predict(model, case.slide) for case in cases]
    scores = np.array([list(each.probabilities.values()) for each in results])
    print(table, describe(held_out(model.task.endpoint, cases, scores, 0)), sep="\n")
    print(f"Unfamiliar: {sum(each.unfamiliar for each in results)} of {len(cases)}", flush=True)


def main(model: Path, work: Path, unfamiliar: bool = False):
    model = msd.load_model(model)
    score(model, off_grid_table(work))
    score(model, DATA / "colon_elsewhere" / "cohort.csv")
    if unfamiliar:
        count_unfamiliar(model)
