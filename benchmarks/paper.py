"""Preset `paper` on a few real slides: VGG16, end to end, printing each epoch's loss.

python benchmarks/paper.py DATA/colon/tune.csv
"""

import sys

import napari_msdamil as msd
from napari_msdamil.core.progress import Note
from napari_msdamil.methods.training.events import Epoch

cases = msd.read_cohort(sys.argv[1])
few = [case for label in ("carcinoma", "other") for case in [c for c in cases if c.label == label][:4]]
progress = msd.Progress(lambda event: print(event, flush=True) if isinstance(event, Epoch | Note) else None)
msd.train(few, method="da-mil", preset="paper", folds=2, epochs=4, regions=2, progress=progress)
