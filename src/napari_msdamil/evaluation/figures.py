"""All the figures of a study: the content of metrics.json."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np

from napari_msdamil.evaluation.experiment import AREA, INTERNAL, Sample, Study
from napari_msdamil.evaluation.metrics.intervals import Bootstrap
from napari_msdamil.evaluation.metrics.patients import by_patient, scored
from napari_msdamil.evaluation.metrics.spread import over_folds, over_repeats
from napari_msdamil.evaluation.metrics.summary import arrange, held_out


def figures_of(study: Study) -> dict[str, Any]:
    """Return plain data that names no slide and no patient."""
    folds = study.samples[INTERNAL].folds
    assert folds is not None
    return {
        "classes": list(study.classes),
        "positive": study.positive,
        "split": study.split,
        "folds": int(folds.max()),
        "repeats": len(folds),
        "seed": study.seed,
        "notes": list(study.notes),
        "runs": [
            {"name": name, **{key: settings[key] for key in ("method", "scales", "encoder")}}
            | _in_each_sample(study, name)
            | {"settings": dict(settings)}
            for name, settings in study.runs.items()
        ],
        "area_baseline": {"name": AREA} | _in_each_sample(study, AREA),
        "differences": _differences(study),
        "unions": _unions(study),
    }


def _in_each_sample(study: Study, *names: str) -> dict[str, Any]:
    return {where: _figures(study, sample, names) for where, sample in study.samples.items()}


def _figures(study: Study, sample: Sample, names: tuple[str, ...]) -> dict[str, Any]:
    cases, classes, scores = sample.cases, study.classes, sample.compared(*names)

    def among(chosen: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
        return held_out([cases[at] for at in chosen], scores[:, chosen], classes, study.seed, study.positive)

    everyone, sites = np.arange(len(cases)), np.array([case.site or "" for case in cases])
    figures = among(everyone, scores)
    figures["sites"] = {
        site: among(everyone[sites == site], scores) for site in sorted(set(sites.tolist()) - {""})
    }
    if sample.folds is not None:
        spread = over_folds(cases, scores, np.tile(sample.folds, (len(names), 1)), classes)
        figures["over_folds"] = arrange(spread, classes, study.positive)
    if len(scores) > 1:
        figures["over_repeats"] = arrange(over_repeats(cases, scores, classes), classes, study.positive)
    if len(names) == 1 and names[0] != AREA and (scored(sample.scores[names[0]]) != sample.common).any():
        figures["own_slides"] = among(everyone, sample.scores[names[0]])
    return figures


def _differences(study: Study) -> list[dict[str, Any]]:
    """Return each run minus each run before it, and minus the baseline."""
    names = [AREA, *study.runs]
    drawn = {
        (where, name): Bootstrap(by_patient(sample.cases, sample.compared(name), study.classes), study.seed)
        for where, sample in study.samples.items()
        for name in names
    }
    return [
        {"name": name, "minus": other}
        | {
            where: arrange(drawn[where, name].minus(drawn[where, other]), study.classes, study.positive)
            for where in study.samples
        }
        for name, other in combinations(reversed(names), 2)
    ]


def _unions(study: Study) -> list[dict[str, Any]]:
    """Return ECDEDL's "Union" rows: a method's runs with every encoder, taken together as repeats."""
    groups = defaultdict(list)
    for name, settings in study.runs.items():
        groups[settings["method"], settings["scales"]].append(name)
    return [
        {"method": method, "scales": scales, "encoder": "Union"} | _in_each_sample(study, *names)
        for (method, scales), names in groups.items()
        if len(names) > 1
    ]
