"""How often the interval of agreement with IHC covers chance, for maps that are unrelated to the IHC."""

import numpy as np
from sections import smooth_field

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.ihc.agreement.measures import agree

SIGMAS = (1, 2, 4, 8)


def main(maps: int = 50, seed: int = 2) -> None:
    rng = np.random.default_rng(seed)
    folder = DATA / "serial_sections"
    print("marker, then for each blur in cells: share of Spearman's intervals over 0 / of the AUC's over 0.5")
    for marker in ("CD31", "Cc10", "Ki67", "proSPC"):
        dab = msd.compare(folder / "HE.jpg", folder / f"{marker}.jpg").positive()
        print(f"{marker:8}", end="")
        for sigma in SIGMAS:
            found = [
                agree(msd.Map(smooth_field(rng, dab.values.shape, sigma), dab.cell), dab) for _ in range(maps)
            ]
            spearman = np.mean([each.spearman.low <= 0 <= each.spearman.high for each in found])
            auc = [each.auc.low <= 0.5 <= each.auc.high for each in found if np.isfinite(each.auc.low)]
            print(f"  {sigma}: {spearman:.2f} / {sum(auc)} of {len(auc)}", end="", flush=True)
        print()
