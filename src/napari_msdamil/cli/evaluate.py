"""Commands that ask whether a method or a model will work on other patients and at other hospitals."""

from pathlib import Path
from typing import Annotated

import typer

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, notes_only, progress_bars, tell_device
from napari_msdamil.cli.training import Columns, read_cases, reviewed, with_columns, with_settings
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.table import METHODS


@with_settings("method", "encoder")
@with_columns()
def evaluate(
    cohort: Annotated[
        Path, typer.Argument(help="A cohort table, or a folder with a subfolder for each class.")
    ],
    out: options.Out,
    settings: Settings,
    columns: Columns,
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
    reviews: options.Reviews = None,
    mpp: options.Mpp = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Cross-validate methods, and write metrics.json, their predictions and report.html."""
    from napari_msdamil.cohort.columns import Choices
    from napari_msdamil.cohort.inputs import with_choices_that_apply

    cases = reviewed(read_cases([cohort], mpp, columns, features=settings.features), reviews)
    others = []
    if external:
        others = read_cases([external], mpp, features=settings.features)
        others = reviewed(with_choices_that_apply(others, Choices(**columns), notes_only()), reviews)
    from napari_msdamil.storage.patterns import with_rules_of

    settings = with_rules_of(cohort, settings)
    tell_device(settings.device, settings.scheduler)
    with progress_bars() as progress:
        evaluation = msd.evaluate(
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


@with_columns("split")
def validate(
    model: Annotated[Path, typer.Argument(help="A model's folder.")],
    cohort: Annotated[
        Path, typer.Argument(help="New labelled slides: a table, a study, or a folder of classes.")
    ],
    out: options.Out,
    columns: Columns,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Ask what the model adds to this column. Give it again for each."
        ),
    ] = None,
    training: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="The model's training cohort, if it is not found beside the model."
        ),
    ] = None,
    reviews: options.Reviews = None,
    one_slide_per_patient: options.OneSlide = False,
    encoder: options.Encoder = None,
    features: options.Features = None,
    patch_side: options.PatchSide = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a saved model, unchanged, on new patients, and write what evaluate does."""
    cases = reviewed(read_cases([cohort], mpp, columns, features=features), reviews)
    from napari_msdamil.workflows.evaluate.folder import cohort_name

    loaded = msd.load_model(model, encoder)
    tell_device(device, scheduler)
    with progress_bars() as progress:
        validation = msd.validate(
            loaded,
            cases,
            out,
            against=against or (),
            name=cohort_name(cohort),
            training=training,
            label=columns["label"],
            patient=columns["patient"],
            event=columns["event"],
            one_slide_per_patient=one_slide_per_patient,
            features=features,
            patch_side=patch_side,
            device=device,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    typer.echo(f"{validation.summary()}\n\nThe report is {validation.report}")
    raise typer.Exit(SOME_FAILED if validation.failures else 0)
