"""An evaluation's tables of slides and of patients, with every run and repeat."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.errors import Failure
from napari_msdamil.evaluation.experiment import INTERNAL
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import patient_rows, prediction_rows
from napari_msdamil.workflows.evaluate.cohorts import Plan
from napari_msdamil.workflows.evaluate.runs import Run, shown_encoders


def slide_table(where: str, plan: Plan, runs: Mapping[str, Run]) -> pd.DataFrame:
    cases = plan.cohorts[where].take(plan.reported(where))
    frames = [
        pd.concat([prediction_rows(cases, outcomes, plan.task), more], axis=1)
        for outcomes, more in _repeats(where, plan, runs)
    ]
    return pd.concat(frames, ignore_index=True)


def patient_table(where: str, plan: Plan, runs: Mapping[str, Run]) -> pd.DataFrame:
    cases = plan.cohorts[where].take(plan.reported(where))
    patients = pd.Series(map(patient_key, cases))
    frames = []
    for outcomes, more in _repeats(where, plan, runs):
        theirs = more.groupby(patients, sort=False).first().reset_index(drop=True)
        frames.append(pd.concat([patient_rows(cases, outcomes, plan.task), theirs], axis=1))
    return pd.concat(frames, ignore_index=True)


def _repeats(
    where: str, plan: Plan, runs: Mapping[str, Run]
) -> Iterator[tuple[list[Result | Failure], pd.DataFrame]]:
    """Yield each repeat's outcomes, and the columns that say where they come from."""
    shown = plan.reported(where)
    sites = [case.site for case in plan.cohorts[where].take(shown)]
    encoders = shown_encoders([run.settings.encoder for run in runs.values()])
    for run in runs.values():
        for repeat, outcomes in enumerate(run.outcomes[where]):
            more: dict[str, Any] = {}
            if where == INTERNAL:
                more["fold"] = pd.Series(plan.tested_in()[repeat, shown], dtype="Int64").replace(0, pd.NA)
            if any(sites):
                more["site"] = sites
            if len(runs) > 1 or len(plan.splits) > 1:
                scales = ",".join(map(str, run.settings.scales))
                more |= {"method": run.settings.method, "scales": scales, "repeat": repeat + 1}
            if len(encoders) > 1:
                more["encoder"] = encoders[run.settings.encoder]
            yield [outcomes[at] for at in shown], pd.DataFrame(more, index=range(len(shown)))
