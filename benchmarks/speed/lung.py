"""From the 958 files of features of TCGA's lung cancers to a model, with the defaults and an empty cache."""

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.measures import Stopwatch, empty_cache, peak_gb


def main():
    with empty_cache(), Stopwatch() as watch:
        model = msd.train(DATA / "tcga" / "lung.csv", label="subtype", features=DATA / "tcga" / "features")
    print(f"{watch}, peak {peak_gb():.1f} GB, AUC {model.held_out['auc']['value']:.3f}")
