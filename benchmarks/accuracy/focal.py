"""Finding small foci: slides tiled from colon fields, half of them with a little carcinoma.

Trains on 30 slides of tune.csv's fields and tests on 20 of report.csv's, all 10,000 px with 2-10% carcinoma,
then on 8 slides of 20,000 px with 0.5%. With --model, a model of tune.csv is tested on 20 slides of 9,000 px
instead, half of them with 10%.
"""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd
from benchmarks.generated import colon_slide


def slides(work, fields, side, shares, seed):
    cases = []
    for index, share in enumerate([*shares, *[0] * len(shares)]):
        path = work / f"{fields}-{side}-{index}.svs"
        colon_slide(path, side, fields=fields, carcinoma=share, seed=seed + index)
        cases.append(msd.Case(path, "carcinoma" if share else "other", path.stem))
    return cases


def score(title, model, cases):
    truth = np.array([case.label == "carcinoma" for case in cases])
    p = np.array([msd.predict(model, case.slide).probabilities["carcinoma"] for case in cases])
    print(
        f"{title}: AUC {roc_auc_score(truth, p):.3f}; found {sum(p[truth] > 0.5)} of {sum(truth)} "
        f"with carcinoma, {sum(p[~truth] > 0.5)} of {sum(~truth)} without; p {p.round(2)}",
        flush=True,
    )


def main(work: Path, model: Path | None = None):
    if model:
        score("10%", msd.load_model(model), slides(work, "report", 9000, [0.1] * 10, 300))
        return
    model = msd.train(slides(work, "tune", 10_000, np.linspace(0.02, 0.1, 15), 0))
    print(model.summary(), flush=True)
    score("2-10%", model, slides(work, "report", 10_000, np.linspace(0.02, 0.1, 10), 100))
    score("0.5%", model, slides(work, "report", 20_000, [0.005] * 4, 200))
