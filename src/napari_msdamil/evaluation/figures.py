"""All the figures of an experiment: the content of metrics.json."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from napari_msdamil.cohort.case import Case
from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.evaluation.experiment import AREA, INTERNAL, Experiment, Sample
from napari_msdamil.evaluation.metrics.intervals import TAIL, Bootstrap
from napari_msdamil.evaluation.metrics.patients import Patients, scored
from napari_msdamil.evaluation.metrics.summary import held_out
from napari_msdamil.evaluation.metrics.table import METRICS, Figure, Key, Metric


def figures_of(experiment: Experiment) -> dict[str, Any]:
    """Return plain data that names no slide and no patient."""
    baseline = _in_each_sample(experiment, AREA) if AREA in _names(experiment) else None
    runs = {name: _in_each_sample(experiment, name) for name in experiment.runs}
    first = next(cohort for each in runs.values() for cohort in each.values())
    folds = experiment.samples[INTERNAL].folds if INTERNAL in experiment.samples else None
    return {
        "task": experiment.endpoint.name,
        **{key: first[key] for key in ("classes", "positive") if key in first},
        **({} if folds is None else {"split": experiment.split, "folds": int(folds.max())}),
        "repeats": 1 if folds is None else len(folds),
        "seed": experiment.seed,
        "notes": list(experiment.notes),
        "runs": [
            {"name": name, **{key: settings[key] for key in ("method", "scales", "encoder")}}
            | runs[name]
            | {"settings": dict(settings), "trained": experiment.heads.get(name, "")}
            for name, settings in experiment.runs.items()
        ],
        "area_baseline": baseline and {"name": AREA} | baseline,
        "differences": _differences(experiment),
        "unions": _unions(experiment),
    }


def _names(experiment: Experiment) -> list[str]:
    """Return the baseline's, if there is one, and those of the runs."""
    answers = next(iter(experiment.samples.values())).answers
    return [name for name in (AREA, *experiment.runs) if name in answers]


def _in_each_sample(experiment: Experiment, *names: str) -> dict[str, Any]:
    return {where: _figures(experiment, sample, names) for where, sample in experiment.samples.items()}


def _figures(experiment: Experiment, sample: Sample, names: tuple[str, ...]) -> dict[str, Any]:
    endpoint = experiment.endpoint
    cases = sample.cases
    answers = sample.compared(*names)

    def among(chosen: np.ndarray, answers: np.ndarray) -> dict[str, Any]:
        return held_out(
            endpoint,
            [cases[at] for at in chosen],
            answers[:, chosen],
            experiment.seed,
            crossed=sample.crossed(names[0]),
            new_sites=sample.new_sites,
        )

    everyone = np.arange(len(cases))
    sites = np.array([case.site or "" for case in cases])
    figures = among(everyone, answers)
    figures["sites"] = {
        site: among(everyone[sites == site], answers) for site in sorted(set(sites.tolist()) - {""})
    }
    if sample.folds is not None:
        folds = np.tile(sample.folds, (len(names), 1))
        figures["over_folds"] = endpoint.arranged(over_folds(endpoint, cases, answers, folds))
    elif names != (AREA,):
        figures["calibration"] = calibration(endpoint, endpoint.patients(cases, answers))
    if len(answers) > 1:
        figures["over_repeats"] = endpoint.arranged(over_repeats(endpoint, cases, answers))
    if len(names) == 1 and names[0] != AREA and (scored(sample.answers[names[0]]) != sample.common).any():
        figures["own_slides"] = among(everyone, sample.answers[names[0]])
    return figures


def _differences(experiment: Experiment) -> list[dict[str, Any]]:
    """Return each run minus each run before it, and minus the baseline."""
    endpoint = experiment.endpoint
    names = _names(experiment)
    drawn = {
        (where, name): Bootstrap(
            endpoint,
            endpoint.patients(each.cases, each.compared(name)),
            experiment.seed,
            crossed=each.crossed(name),
            new_sites=bool(each.new_sites),
        )
        for where, each in experiment.samples.items()
        for name in names
    }
    return [
        {"name": name, "minus": other}
        | {
            where: endpoint.arranged(drawn[where, name].minus(drawn[where, other]))
            for where in experiment.samples
        }
        for name, other in combinations(reversed(names), 2)
    ]


def _unions(experiment: Experiment) -> list[dict[str, Any]]:
    """Return ECDEDL's "Union" rows: a method's runs with every encoder, taken together as repeats."""
    groups = defaultdict(list)
    for name, settings in experiment.runs.items():
        groups[settings["method"], settings["scales"]].append(name)
    return [
        {"method": method, "scales": scales, "encoder": "Union"} | _in_each_sample(experiment, *names)
        for (method, scales), names in groups.items()
        if len(names) > 1
    ]


def calibration(endpoint: Endpoint, patients: Patients) -> list[dict[str, Any]]:
    """Return, for each class or for the one number, the `slope` of the outcome on the model's score.

    Beside it stand the mean `predicted` and `observed` values, where the model predicts one.
    """
    rows: list[dict[str, Any]] = []
    for each in endpoint.questions(patients) if patients.count else ():
        slope = each.outcome.fit(each.score[:, None]).figure(0) if each.outcome.events else None
        rows.append({"of": each.name, "slope": slope})
        if each.predicted is not None:
            observed = float(np.mean(each.outcome.values))
            rows[-1] |= {"predicted": float(each.predicted.mean()), "observed": observed}
    return rows


def over_folds(
    endpoint: Endpoint, cases: Sequence[Case], answers: np.ndarray, folds: np.ndarray
) -> dict[Key, dict[str, float] | None]:
    """Return each metric's `mean` and `standard_error` over the folds that define it.

    Repeats reuse the patients, so their folds are not pooled: each repeat's two numbers are averaged.
    """
    repeats = [
        _values(endpoint, cases, [np.where((fold == k)[:, None], each, np.nan) for k in np.unique(fold)])
        for each, fold in zip(answers, folds, strict=True)
    ]
    figures: dict[Key, dict[str, float] | None] = {}
    for key in repeats[0]:
        pairs = [(np.mean(each[key]), stats.sem(each[key])) for each in repeats if len(each[key]) > 1]
        mean, error = np.mean(pairs, axis=0).tolist() if pairs else (0, 0)
        figures[key] = {"mean": mean, "standard_error": error} if pairs else None
    return figures


def over_repeats(endpoint: Endpoint, cases: Sequence[Case], answers: np.ndarray) -> dict[Key, Figure]:
    """Return each metric's mean over the repeats, with Student's 95% interval for that mean."""
    repeats = _values(endpoint, cases, list(answers))
    return {key: _student(values, METRICS[key[0]]) for key, values in repeats.items()}


def _values(endpoint: Endpoint, cases: Sequence[Case], parts: list[np.ndarray]) -> dict[Key, list[float]]:
    values: dict[Key, list[float]] = {}
    for part in parts:
        for key, value in endpoint.measure(endpoint.patients(cases, part)).items():
            values.setdefault(key, []).extend(value[np.isfinite(value)].tolist())
    return values


def _student(values: list[float], metric: Metric) -> Figure:
    if len(values) < 2:
        return None
    mean = float(np.mean(values))
    reach = float(stats.t.ppf(1 - TAIL, len(values) - 1) * stats.sem(values))
    return {"value": mean, "low": max(metric.lowest, mean - reach), "high": min(metric.highest, mean + reach)}
