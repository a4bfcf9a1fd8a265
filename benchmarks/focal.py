"""Finding small foci: slides tiled from colon fields, half of them with a little carcinoma.

    python benchmarks/focal.py MAKE_LARGE_SLIDE.py WORK

Trains on 30 slides of tune.csv's fields and tests on 20 of report.csv's, all 10,000 px with 2-10% carcinoma,
then on 8 slides of 20,000 px with 0.5%.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd


def slides(tool, work, fields, side, shares, seed):
    cases = []
    for index, share in enumerate([*shares, *[0] * len(shares)]):
        path = work / f"{fields}-{side}-{index}.svs"
        if not path.with_suffix(".truth.npy").exists():
            options = {"--side": side, "--fields": fields, "--carcinoma": share, "--seed": seed + index}
            words = [str(word) for pair in options.items() for word in pair]
            subprocess.run([sys.executable, tool, path, *words], check=True, capture_output=True)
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


def main(tool, work):
    work.mkdir(parents=True, exist_ok=True)
    model = msd.train(slides(tool, work, "tune", 10_000, np.linspace(0.02, 0.1, 15), 0))
    print(model.summary(), flush=True)
    score("2-10%", model, slides(tool, work, "report", 10_000, np.linspace(0.02, 0.1, 10), 100))
    score("0.5%", model, slides(tool, work, "report", 20_000, [0.005] * 4, 200))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
