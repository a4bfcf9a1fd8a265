"""Preset `paper` on a few real slides: VGG16, end to end, printing each epoch's loss."""

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.core.progress import Note
from napari_msdamil.methods.training.events import Epoch


def main():
    cases = msd.read_cohort(DATA / "colon" / "tune.csv")
    few = [case for label in ("carcinoma", "other") for case in [c for c in cases if c.label == label][:4]]
    progress = msd.Progress(
        lambda event: print(event, flush=True) if isinstance(event, Epoch | Note) else None
    )
    msd.train(few, method="da-mil", preset="paper", folds=2, epochs=4, regions=2, progress=progress)
