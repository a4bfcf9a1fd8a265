"""Survival in TCGA from features alone: a saved model at other hospitals, and whether it adds to age.

Each model is trained on three of the five site folds and validated on the other two. Beside each figure
stands that of lifelines on the answers of `predict`. With --out, the report and the paper are kept there.
"""

from pathlib import Path

import pandas as pd
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index
from scipy.stats import chi2

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.measures import empty_cache

FEATURES = DATA / "tcga" / "features"
COHORTS = {"IDC": "breast", "LUAD": "lung"}


def by_lifelines(model, rows):
    risks = [msd.predict(model, slide, features=FEATURES).scores[0] for slide in rows.slide]
    patients = rows.assign(risk=risks).groupby("patient")[["risk", "age", "months", "died"]].mean()
    high, low = (patients[(patients.risk > model.task.cutoff) == side] for side in (True, False))
    both = CoxPHFitter().fit(patients.dropna(), "months", "died")
    age = CoxPHFitter().fit(patients.dropna().drop(columns="risk"), "months", "died")
    return (
        concordance_index(patients.months, -patients.risk, patients.died),
        logrank_test(high.months, low.months, high.died, low.died).p_value,
        chi2.sf(2 * (both.log_likelihood_ - age.log_likelihood_), 1),
    )


def main(out: Path | None = None) -> None:
    for subtype, organ in COHORTS.items():
        rows = pd.read_csv(DATA / "tcga" / f"{organ}.csv", dtype={"site": str}).dropna(
            subset=["months", "died"]
        )
        rows = rows[rows.subtype == subtype]
        is_new = rows.site_fold.isin(sorted(set(rows.site_fold))[3:])
        rows = rows[["slide", "patient", "site", "months", "died", "age", "TP53"]]
        with empty_cache() as scratch:
            folder = (out or scratch) / subtype
            rows[~is_new].to_csv(scratch / "training.csv", index=False)
            rows[is_new].to_csv(table := scratch / "other hospitals.csv", index=False)
            model = msd.train(
                scratch / "training.csv", label="months", event="died", task="survival", features=FEATURES
            )
            done = msd.validate(model, table, folder / "validation", against=["age"], features=FEATURES)
            msd.paper(model, folder / "paper", validations=[done])
            own = done.metrics["runs"][0]["external"]
            ours = own["c_index"]["value"], own["log_rank_p"], own["added_value"]["tests"][0]["p"]
            print(f"{subtype}\n{done.summary()}\n")
            for name, *pair in zip(
                ("C-index", "Log-rank p", "Added p"), ours, by_lifelines(model, rows[is_new]), strict=True
            ):
                print("{}: {:.6f}, by lifelines {:.6f}".format(name, *pair), flush=True)
