"""The command that asks whether a method will work on other patients and at other hospitals."""

from pathlib import Path
from typing import Annotated

import typer

from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, notes_only, progress_bars, tell_device
from napari_msdamil.cli.training import read_cases, reviewed, with_settings
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.table import METHODS


@with_settings("method", "encoder")
def evaluate(
    cohort: Annotated[
        Path, typer.Argument(help="A cohort table, or a folder with a subfolder for each class.")
    ],
    out: options.Out,
    settings: Settings,
    method: Annotated[
        list[str] | None, typer.Option(help=f"One or more, with commas between: {', '.join(METHODS)}.")
    ] = None,
    encoder: Annotated[
        list[str] | None, typer.Option(help="As for train. Give it again to compare encoders.")
    ] = None,
    external: Annotated[Path | None, typer.Option(help="A second cohort, which is only scored.")] = None,
    by_site: Annotated[
        bool, typer.Option("--by-site", help="Leave out each site in turn, in place of --folds.")
    ] = False,
    repeats: Annotated[int, typer.Option(help="Run everything this often, with other seeds.")] = 1,
    clinical: options.Clinical = None,
    label: options.Label = None,
    patient: options.Patient = None,
    site: options.Site = None,
    event: options.Event = None,
    split: options.Split = None,
    reviews: options.Reviews = None,
    mpp: options.Mpp = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Cross-validate methods, and write metrics.json, their predictions and report.html."""
    from napari_msdamil.cohort.columns import Choices
    from napari_msdamil.cohort.inputs import with_choices_that_apply

    columns = clinical, label, patient, site, event, split
    cases = reviewed(read_cases([cohort], mpp, *columns, features=settings.features), reviews)
    others = []
    if external:
        others = read_cases([external], mpp, features=settings.features)
        others = reviewed(with_choices_that_apply(others, Choices(*columns), notes_only()), reviews)
    from napari_msdamil.storage.patterns import with_rules_of
    from napari_msdamil.workflows.evaluate.evaluation import evaluate

    settings = with_rules_of(cohort, settings)
    tell_device(settings.device, settings.scheduler)
    with progress_bars() as progress:
        evaluation = evaluate(
            cases,
            out,
            settings,
            methods=" ".join(method or ()).replace(",", " ").split(),
            encoders=encoder or (),
            external=others,
            by_site=by_site,
            repeats=repeats,
            overwrite=overwrite,
            progress=progress,
        )
    typer.echo(f"{evaluation.summary()}\n\nThe report is {evaluation.report}")
    raise typer.Exit(SOME_FAILED if evaluation.failures else 0)
