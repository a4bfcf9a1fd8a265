"""The patients of a plot: each counts once, and a model's answer only where it is held out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.roles import assign_role
from napari_msdamil.cohort.survival import refuse_informative_gaps
from napari_msdamil.cohort.values import DIFFERS, number
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.wording import counted
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.table.column import ANSWERS, CLINICAL, IHC, Column
from napari_msdamil.storage.table.table import Table

KINDS = {True: "answers of the cross-validation", False: "answers for new patients"}


@dataclass(frozen=True)
class PlotPatients:
    """`table` has a row for each patient, and `notes` say who is left out.

    `crossed` are the models whose answers come from a cross-validation, and `outcomes` each (time, event).
    """

    table: Table
    notes: list[str]
    crossed: list[str]
    outcomes: np.ndarray | None


def sample_of(table: Table, names: Sequence[str], survival: tuple[str, str] | None) -> PlotPatients:
    """Take the patients that have a value in the columns `names`, and in those of a time and its event."""
    patients = np.array([patient_key(case) for (case,) in table.rows], object)
    kept = np.ones(len(patients), bool)
    notes = []

    def keep(wanted: np.ndarray, reason: str) -> None:
        lost = set(patients[kept]) - set(patients[kept & wanted])
        if lost:
            rows = np.flatnonzero(kept & pd.Series(patients).isin(lost).to_numpy())
            among = _by_group(table.columns[names[0]], rows, patients)
            notes.append(f"Left out, {reason}: {counted(len(lost), 'patient')}{among}.")
        kept[~wanted] = False

    for name in names:
        keep(table.columns[name].values.notna().to_numpy(), f"without {name}")
    outcomes = _outcomes([case for (case,) in table.rows], table, *survival) if survival else {}
    if survival:
        keep(np.array([each in outcomes for each in patients], bool), "without one time and event")
    crossed = []
    for model in dict.fromkeys(filter(None, (model_of(table, name) for name in names))):
        results = [next(iter(table.results(model, row)), None) for row in table.rows]
        keep(
            np.array([bool(each and not each.trained_on) for each in results]),
            f"as {model} was trained on them",
        )
        in_folds = np.array([bool(each and each.out_of_fold) for each in results])
        is_crossed = len(set(patients[kept & in_folds])) > len(set(patients[kept & ~in_folds]))
        keep(in_folds == is_crossed, f"as {KINDS[not is_crossed]} are not pooled with {KINDS[is_crossed]}")
        crossed += [model] * is_crossed
    for name in names:
        if not (column := table.columns[name]).is_measurement and column.group != ANSWERS:
            values = column.values.astype("string").str.casefold().where(kept)
            differs = values.groupby(patients).transform("nunique") > 1
            differs |= values.str.contains(DIFFERS).fillna(False)
            keep(~differs.to_numpy(bool), f"as their slides differ in {name}")
    pooled = table.only(np.flatnonzero(kept).tolist(), names).by_patient
    times = np.array([outcomes[patient_key(row[0])] for row in pooled.rows]) if survival else None
    return PlotPatients(pooled, notes, crossed, times)


def model_of(table: Table, name: str) -> str | None:
    """Return the model whose answers or maps a column rests on."""
    column = table.columns[name]
    return column.source if column.group in (ANSWERS, IHC) and column.source else None


def task_of(table: Table, model: str) -> Task | None:
    return next((each.result.task for each in table.answers[model].values() if each.result), None)


def learnt_by(table: Table, model: str) -> np.ndarray:
    """Return what the model was trained to give for each row, with a column for each of its outputs."""
    task = task_of(table, model)
    assert task is not None
    targets = [task.target(table.answers[model][row[0].key].reviewed) for row in table.rows]
    known = np.array([each is not None for each in targets])
    codes = np.zeros((len(targets), len(task.outputs)))
    if known.any():
        own = task.learning.codes(np.array([each for each in targets if each is not None]))
        codes[known] = own - own.mean(axis=0)
    return codes


def _outcomes(cases: list[Case], table: Table, time: str, event: str) -> dict[str, tuple[float, float]]:
    """Return them by patient, read just as for training."""
    for role, name in (("event", event), ("label", time)):
        if table.columns[name].group == CLINICAL:
            cases = assign_role(cases, role, name)
        elif name != role:
            raise InputError(f"{name} is no clinical column, so it cannot be a survival time or its event.")
    times = [number(case.label or "") for case in cases]
    if any(each is not None and each < 0 for each in times):
        raise InputError(f"{time} cannot be a survival time, since some of its values are negative.")
    refuse_informative_gaps(
        [replace(c, label=None) if t is None else c for c, t in zip(cases, times, strict=True)]
    )
    outcomes = defaultdict(set)
    for case, value in zip(cases, times, strict=True):
        if value is not None and case.event is not None:
            outcomes[patient_key(case)].add((value, float(case.event)))
    return {patient: own.pop() for patient, own in outcomes.items() if len(own) == 1}


def _by_group(column: Column, rows: np.ndarray, patients: np.ndarray) -> str:
    """Who is missing can bias a comparison, so they are counted in each group."""
    groups = {} if column.is_measurement else dict(zip(patients[rows], column.values.iloc[rows], strict=True))
    counts = Counter(str(each) for each in groups.values() if each is not pd.NA)
    return (
        f" ({', '.join(f'{name}: {n}' for name, n in counts.most_common(4))})" if 0 < len(counts) <= 4 else ""
    )
