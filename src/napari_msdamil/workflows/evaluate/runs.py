"""The runs of an evaluation: each is one method at its scales with one encoder, on the plan's folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.splits import Fold
from napari_msdamil.core.errors import Failure
from napari_msdamil.core.progress import Epoch, Note, Progress, Step
from napari_msdamil.evaluation.experiment import EXTERNAL, INTERNAL, Mistake, magnifications
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.evaluate.cohorts import Cohort, Plan
from napari_msdamil.workflows.predict.slide import predict
from napari_msdamil.workflows.survey import open_case
from napari_msdamil.workflows.train.dataset import Dataset, prepare
from napari_msdamil.workflows.train.fit import fit, held_out_notes
from napari_msdamil.workflows.train.mistakes import mistakes, worst

NO_MEMBER = "{}: it has none of the tissue that its fold's model scores."

Outcomes = dict[int, Result | Failure]


@dataclass(frozen=True, eq=False)
class Run:
    """For each cohort, every repeat's outcome of each case, and the first repeat's worst errors.

    `heads` says, for each repeat, which heads and adversary ran.
    """

    settings: Resolved
    outcomes: dict[str, list[list[Result | Failure]]]
    mistakes: dict[str, list[Mistake]]
    notes: list[str]
    heads: list[str]


def list_runs(settings: Settings, methods: Sequence[str], encoders: Sequence[str]) -> dict[str, Resolved]:
    """Return each run's settings under its name. A method with one scale has a run at each scale."""
    runs = {}
    shown = shown_encoders(encoders)
    for encoder in encoders or (settings.encoder,):
        for method in methods or [settings.method]:
            own = replace(settings, method=method, encoder=encoder)
            scales = own.scales or own.recipe.paper.scales
            for chosen in [scales] if own.recipe.multi_scale else [(each,) for each in sorted(scales)[::-1]]:
                name = f"{method} {magnifications(chosen)}" + (
                    f" on {shown[encoder]}" if encoder and len(shown) > 1 else ""
                )
                runs[name] = replace(own, scales=chosen).resolved()
    return runs


def described_runs(wanted: Mapping[str, Resolved]) -> dict[str, dict[str, Any]]:
    """Return each run's settings as the report and metrics.json have them, which is without any folder."""
    shown = shown_encoders([each.encoder for each in wanted.values()])
    return {
        name: each.recorded()
        | {"encoder": shown[each.encoder], "segmenter": each.segmenter and Path(each.segmenter).name}
        for name, each in wanted.items()
    }


def shown_encoders(encoders: Sequence[str]) -> dict[str, str]:
    """Local weights go by their file's name, with a number where two share it."""
    shown: dict[str, str] = {}
    for encoder in dict.fromkeys(encoders):
        file = encoder if Path(encoder).exists() else encoder.split("=", 1)[-1]
        is_local = Path(file).expanduser().exists()
        name = encoder.removesuffix(file) + Path(file).name if is_local else encoder
        shown[encoder] = f"{name} ({len(shown) + 1})" if name in shown.values() else name
    return shown


def carry_out(wanted: Mapping[str, Resolved], plan: Plan, progress: Progress) -> dict[str, Run]:
    runs = {}
    for number, (name, settings) in enumerate(wanted.items(), 1):
        progress.emit(Note(f"Run {number} of {len(wanted)}: {name}"))
        runs[name] = _run(name, settings, plan, _named(f"Run {number}", len(wanted), progress))
    return runs


def _run(name: str, settings: Resolved, plan: Plan, progress: Progress) -> Run:
    internal = plan.cohorts[INTERNAL]
    external = [
        case for where, each in plan.cohorts.items() if where == EXTERNAL for case in each.take(each.usable)
    ]
    dataset = replace(prepare(internal.take(internal.usable), settings, progress, external), task=plan.task)
    run = Run(settings, {where: [] for where in plan.cohorts}, {}, [], [])
    run.notes.extend(held_out_notes(dataset, settings))
    for repeat, folds in enumerate(plan.splits):
        named = _named(f"Repeat {repeat + 1}", len(plan.splits), progress)
        model, tested = _cross_validate(
            dataset, internal, folds, replace(settings, seed=settings.seed + repeat), named
        )
        run.heads.append(model.trained_text())
        for view in set(settings.recipe.views) - {member.view for member in model.members}:
            run.notes.append(f"{name} has no {view} member, since a class has no slides with {view}.")
        for where, cohort in plan.cohorts.items():
            outcomes = cohort.left_out | (
                predict_cohort(model, cohort, named) if where == EXTERNAL else tested
            )
            ordered = [
                outcomes.get(at, Failure(NO_MEMBER.format(case.slide)))
                for at, case in enumerate(cohort.cases)
            ]
            run.outcomes[where].append(
                [each.without_maps() if isinstance(each, Result) else each for each in ordered]
            )
            if repeat == 0:
                run.mistakes[where] = mistakes(cohort.cases, outcomes)
    return run


def _cross_validate(
    dataset: Dataset, cohort: Cohort, folds: Sequence[Fold], settings: Resolved, progress: Progress
) -> tuple[Model, Outcomes]:
    """Fit on the shared folds, less the slides that this run could not encode."""
    why = {case.slide: failure for case, failure in dataset.failures}
    failed: Outcomes = {at: why[case.slide] for at, case in enumerate(cohort.cases) if case.slide in why}
    kept = [at for at in cohort.usable if at not in failed]
    position = {at: own for own, at in enumerate(kept)}

    def within(part: np.ndarray) -> np.ndarray:
        return np.array([position[at] for at in part if at in position], int)

    own_folds = [Fold(within(fold.train), within(fold.validation), within(fold.test)) for fold in folds]
    model, results = fit(dataset, own_folds, settings, progress)
    return model, failed | {kept[own]: result for own, result in results.items()}


def predict_cohort(model: Model, cohort: Cohort, progress: Progress) -> Outcomes:
    """Only the worst errors need their maps, so those are scored again and no others are kept."""

    def whole(case: Case, share: Progress) -> Result:
        source, regions, mask = open_case(case, model.settings, share)
        return predict(
            model, source, regions=regions, mask=mask, device=model.settings.device, progress=share
        )

    def scored(stage: str, indices: list[int], job: Callable[[Case, Progress], Result]) -> Outcomes:
        results = each_slide(stage, cohort.take(indices), job, progress, model.settings.scheduler)
        return dict(zip(indices, results, strict=True))

    outcomes = scored("External slides", cohort.usable, lambda case, share: whole(case, share).without_maps())
    wrong = worst(cohort.cases, outcomes)
    return outcomes | (scored("External errors", wrong, whole) if wrong else {})


def _named(name: str, among: int, progress: Progress) -> Progress:
    """Return a progress whose stages and learning curves carry a name, if it is one among several."""

    def listen(event: object) -> None:
        if isinstance(event, Step):
            event = replace(event, stage=f"{name}: {event.stage}")
        elif isinstance(event, Epoch):
            event = replace(event, run=f"{name}: {event.run}")
        progress.emit(event)

    return Progress(listen) if among > 1 else progress
