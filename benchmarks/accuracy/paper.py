"""Preset `paper`, trained on one split of colon/tune.csv, and scored off the grid and elsewhere.

METHOD is ms-da-mil or ts-ensemble. WORK keeps the slides of report.csv that are moved off the grid.
"""

from pathlib import Path

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.accuracy._rows import off_grid_table
from benchmarks.accuracy.colon import score
from napari_msdamil.cohort.splits import patient_folds, with_splits
from napari_msdamil.core.progress import Epoch, Note


def main(
    method: str,
    work: Path,
    epochs: int | None = None,
    alpha: float | None = None,
    regions: int = msd.Settings.regions,
):
    cases = msd.read_cohort(DATA / "colon" / "tune.csv")
    cases = with_splits(cases, patient_folds(cases, 5, 0)[:1])
    progress = msd.Progress(
        lambda event: print(event, flush=True) if isinstance(event, Epoch | Note) else None
    )
    options = {"epochs": epochs, "alpha": alpha, "regions": regions}
    model = msd.train(cases, method=method, preset="paper", progress=progress, **options)
    print(model.summary())
    score(model, off_grid_table(work))
    score(model, DATA / "colon_elsewhere" / "cohort.csv")
