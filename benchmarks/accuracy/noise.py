"""How often each test that the product prints gives p < 0.05 where there is nothing to find.

The cohorts are simulated. PART is one of:
  new      a saved model on new patients: the log-rank test, and what it adds to clinical columns
  warnings the warnings that site or tissue area alone predicts the label, which also need a large effect
The benchmark `plots` has the tests of the plot, and the log-rank test of a cross-validation.
"""

from pathlib import Path

import numpy as np
from scipy.special import expit

import napari_msdamil as msd
from napari_msdamil.evaluation.confounding import area_warning, site_warning
from napari_msdamil.evaluation.metrics.survival import log_rank
from napari_msdamil.evaluation.regressions.added_value import EVENTS_EACH
from napari_msdamil.evaluation.regressions.outcomes import Binary, Continuous, Times

SIZES = (20, 40, 80, 200)


def tell(title, found):
    known = [each for each in found if each is not None]
    if len(known) > len(found) / 2:
        print(f"{title}: {np.mean(known):.1%} of {len(known):,}", flush=True)
    else:
        print(f"{title}: declined in most cohorts")


def below(p):
    return None if p is None else p < 0.05


def outcome_of(kind, signal, random):
    if kind is Times:
        times, ends = random.exponential(20 * np.exp(-signal)), random.exponential(50, len(signal))
        return Times(np.column_stack([np.ceil(np.minimum(times, ends)), times <= ends]))
    return kind(random.random(len(signal)) < expit(signal) if kind is Binary else random.normal(signal))


def added(kind, size, columns, random):
    """The outcome follows age and stage. The model's score follows age too, and knows nothing else."""
    age, stage = random.normal(size=size), random.integers(4, size=size)
    x = np.column_stack([age, stage == 1, stage == 2, stage == 3])[:, :columns]
    outcome = outcome_of(kind, 0.7 * age + (columns > 1) * 0.3 * (stage - 1.5), random)
    both = np.column_stack([0.5 * age + random.normal(size=size), x])
    is_enough = outcome.events >= EVENTS_EACH * both.shape[1]
    return outcome.test(outcome.fit(x), outcome.fit(both))[0] if is_enough else None


def new(cohorts, random):
    for size in SIZES:
        drawn = (outcome_of(Times, np.zeros(size), random).values.T for _ in range(cohorts))
        found = [below(log_rank(*each, random.random(size) < 0.5, crossed=False)) for each in drawn]
        tell(f"Log-rank, {size} new patients", found)
    for kind in (Binary, Continuous, Times):
        for columns, names in ((1, "age"), (4, "age and stage")):
            for size in SIZES:
                found = [below(added(kind, size, columns, random)) for _ in range(cohorts)]
                tell(f"Added to {names}, {kind.regression}, {size} patients", found)


def warnings(cohorts, random):
    for size in SIZES:
        drawn = [
            [msd.Case(Path(f"{n}"), "ab"[n % 2], f"{n}", random.choice([*"ABC"])) for n in range(size)]
            for _ in range(cohorts)
        ]
        tell(f"Site alone, {size} patients", [bool(site_warning(each)) for each in drawn])
        tell(
            f"Area alone, {size} patients", [bool(area_warning(each, random.random(size))) for each in drawn]
        )


def main(part: str = "new", cohorts: int = 2000, seed: int = 0) -> None:
    {"new": new, "warnings": warnings}[part](cohorts, np.random.default_rng(seed))
