"""A paper's tables: the cohorts, the slides that were left out, and how the model did."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.evaluation.metrics.summary import Figures, whom
from napari_msdamil.evaluation.regressions.variables import chosen_variables, clinical_headers, variable
from napari_msdamil.evaluation.report import new_patients
from napari_msdamil.evaluation.report.tables import ReportTable, per_site
from napari_msdamil.exports.paper.sources import Sources, learnt_from
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.models.facts import UNLABELLED, UNUSABLE

TRAINING = "Training cohort"
UNRECORDED = "not recorded"


def all_tables(sources: Sources, columns: Sequence[str]) -> list[ReportTable]:
    tables = [cohort_table(sources, columns), left_out(sources), performance(sources)]
    for each in sources.validations:
        own = (
            new_patients.calibration(each.metrics),
            *new_patients.added_value(each.figures),
            per_site(each.metrics),
        )
        tables += [replace(table, title=f"{each.title}: {table.title}") for table in own]
    return [table for table in tables if table.rows]


def cohort_table(sources: Sources, columns: Sequence[str]) -> ReportTable:
    """`columns` are the clinical ones. Without any, those with numbers or a few categories are taken."""
    task = sources.task
    cohorts = {TRAINING: sources.cases} if sources.cases else {}
    cohorts |= {each.title: each.cases for each in sources.validations}
    numbered = [
        [replace(case, patient=f"{number} {patient_key(case)}") for case in cases]
        for number, cases in enumerate(cohorts.values())
    ]
    everyone = [case for cases in numbered for case in cases]
    found = [each for each in clinical_headers(everyone) if each not in (task.column, task.event_column)]
    patients = [list(dict.fromkeys(map(patient_key, cases))) for cases in numbered]
    sites = [len({case.site for case in cases if case.site}) for cases in numbered]
    rows = [
        ["Patients", *(str(len(each)) for each in patients)],
        ["Slides", *(str(len(each)) for each in numbered)],
    ]
    rows += [["Sites", *(str(each or UNRECORDED) for each in sites)]] * any(sites)
    for name, values in [*_outcomes(task, everyone), *chosen_variables(everyone, columns or found).items()]:
        rows += _described(str(name), [values[keys] for keys in patients])
    note = "Patients (%), or the median (first to third quartile). Percentages are of those with a value."
    return ReportTable("The cohorts", note, ["", *cohorts], rows if cohorts else [])


def _outcomes(task: Task, cases: Sequence[Case]) -> Iterator[tuple[str, pd.Series]]:
    slides = defaultdict(list)
    for case in cases:
        slides[patient_key(case)].append(case)
    patients = {key: task.patient_case(own) for key, own in slides.items()}
    if task.classes:
        labels = pd.Series({key: case.label for key, case in patients.items()}, dtype=object)
    else:
        labels = variable([replace(case, columns={"": case.label or ""}) for case in cases], "")
    yield task.column or "Label", labels
    if task.name == "survival":
        words = {True: "event", False: "censored", None: None}
        events = pd.Series({key: words[case.event] for key, case in patients.items()}, dtype=object)
        yield task.event_column or "Event", events


def _described(name: str, cohorts: Sequence[pd.Series]) -> list[list[str]]:
    """Return one column's rows."""
    known = [each.dropna() for each in cohorts]
    if any(each.dtype == float for each in cohorts):
        quartiles = (np.quantile(each, [0.5, 0.25, 0.75]) if len(each) else () for each in known)
        rows = [
            [name, *("{:.4g} ({:.4g} to {:.4g})".format(*each) if len(each) else "" for each in quartiles)]
        ]
    else:
        rows = [
            [
                f"{name}: {level}",
                *(f"{sum(e == level)} ({np.mean(e == level):.0%})" if len(e) else "" for e in known),
            ]
            for level in sorted(set().union(*known))
        ]
    missing = [int(each.isna().sum()) for each in cohorts]
    return rows + [[f"{name}: missing", *map(str, missing)]] * any(missing)


def left_out(sources: Sources) -> ReportTable:
    facts = sources.facts
    own = {} if sources.facts.is_adapted else facts.held_out
    cohorts: dict[str, tuple[Mapping[str, int], int, Figures]] = {
        TRAINING: (facts.left_out, len(learnt_from(facts)), own)
    }
    cohorts |= {
        each.title: (each.facts["left_out"], each.figures["slides"], each.figures)
        for each in sources.validations
    }
    columns = [
        {
            "Slides given": used + sum(reasons.values()) if reasons else UNRECORDED,
            **{f"Left out: {reason}": reasons.get(reason, UNRECORDED) for reason in (UNLABELLED, UNUSABLE)},
            "Slides used": used,
            "Of those, without a held-out score": used - figures["slides"] if figures else "",
            "Slides in the figures": figures.get("slides", ""),
            "Patients in the figures": figures.get("patients", ""),
        }
        for reasons, used, figures in cohorts.values()
    ]
    rows = [[step, *(str(column[step]) for column in columns)] for step in columns[0]]
    note = "Slides that you removed before training or validating are not counted."
    return ReportTable("Slides at each step", note, ["", *cohorts], rows)


def performance(sources: Sources) -> ReportTable:
    cohorts = {f"{sources.facts.own_cohort}, held out": sources.held_out} if sources.held_out else {}
    note = "With 95% intervals." + (
        f" The first column rests on {whom(sources.held_out)}." if cohorts else ""
    )
    cohorts |= {each.title: each.figures for each in sources.validations}
    return new_patients.beside_each_other("How the model did", note, cohorts)
