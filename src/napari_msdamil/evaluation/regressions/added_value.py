"""Whether a model says anything of a patient that some clinical columns do not."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.evaluation.endpoints.base import Endpoint, Question
from napari_msdamil.evaluation.metrics.intervals import Bootstrap
from napari_msdamil.evaluation.metrics.patients import Patients

EVENTS_EACH = 5
"""With fewer events for each coefficient, a regression says too little."""
MODEL = "The model's score, per standard deviation"


def added_value(
    endpoint: Endpoint, patients: Patients, columns: pd.DataFrame, seed: int, *, new_sites: bool = False
) -> dict[str, Any]:
    """Return plain data. `columns` has numbers and categories, with a row for each `patient_key`.

    Patients who lack a value are left out, and so are those with several labels, who would count twice.
    """
    known = columns.reindex(patients.keys)
    complete = known.notna().all(axis=1).to_numpy()
    single = np.bincount(patients.patient)[patients.patient] == 1
    kept = patients.take(complete & single)
    terms = _terms(known[complete & single])
    questions = endpoint.questions(kept) if kept.count else []
    bootstrap = partial(Bootstrap, endpoint, seed=seed, new_sites=new_sites)
    return {
        "columns": list(columns),
        "patients": kept.count,
        "incomplete": int(np.sum(single & ~complete)),
        "several_labels": len(set(compress(patients.keys, ~single))),
        "tests": [_answered(kept, each, terms, bootstrap) for each in questions],
    }


def _terms(columns: pd.DataFrame) -> dict[str, np.ndarray]:
    """A number is one term. Each category but the commonest is one too."""
    terms = {}
    for name, values in columns.items():
        if pd.api.types.is_numeric_dtype(values):
            terms[f"{name}, per unit"] = values.to_numpy(float)
        elif len(values):
            usual = min(values.mode())
            for level in sorted(set(values) - {usual}):
                terms[f"{name}: {level} against {usual}"] = (values == level).to_numpy(float)
    return {name: values for name, values in terms.items() if len(set(values.tolist())) > 1}


def _answered(
    patients: Patients,
    question: Question,
    terms: dict[str, np.ndarray],
    bootstrap: Callable[[Patients], Bootstrap],
) -> dict[str, Any]:
    """The regressions are scored on the patients that they were fitted to. Pooled folds would score a column
    that says nothing far below chance, and so flatter whatever is added to it.
    """
    outcome = question.outcome
    about = {"of": question.name, "regression": outcome.regression, "events": outcome.events}
    if not terms or not np.ptp(question.score):
        return about | {"why_not": "the columns, or the model's scores, are the same for all these patients"}
    if outcome.events < (needed := EVENTS_EACH * (len(terms) + 1)):
        reason = (
            f"{len(terms) + 1} coefficients need {needed} {outcome.counted}, and there are {outcome.events}"
        )
        return about | {"why_not": reason}
    clinical = np.column_stack(list(terms.values()))
    both = np.column_stack([question.score / question.score.std(ddof=1), clinical])
    fit = outcome.fit(both)
    smaller = outcome.fit(clinical)
    p, test = outcome.test(smaller, fit)

    def drawn(score: np.ndarray) -> Bootstrap:
        scores = np.broadcast_to(score[:, None], patients.scores[:1].shape)
        return bootstrap(replace(patients, scores=scores, cutoffs=patients.cutoffs[:1]))

    without = drawn(clinical @ smaller.coefficients)
    with_model = drawn(both @ fit.coefficients)
    return about | {
        "p": p,
        "test": test,
        "agrees": bool(fit.coefficients[0] > 0),
        "effect": outcome.effect,
        "terms": {name: fit.figure(at, ratio=outcome.is_ratio) for at, name in enumerate([MODEL, *terms])},
        "metric": question.metric[0],
        "clinical": without.intervals()[question.metric],
        "model": drawn(question.score).intervals()[question.metric],
        "both": with_model.intervals()[question.metric],
        "gain": with_model.minus(without)[question.metric],
    }
