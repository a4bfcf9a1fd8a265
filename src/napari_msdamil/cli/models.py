"""Commands that encode slides, train a model and apply it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, progress_bars, tell_device
from napari_msdamil.cli.training import (
    Columns,
    model_target,
    read_cases,
    reviewed,
    with_columns,
    with_settings,
)
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.methods.settings import IMPORTING, Settings

TRAINING_ONLY = (
    "draft",
    "head",
    "ignore",
    "task",
    "positive",
    "sensitivity",
    "patient_rule",
    "one_slide_per_patient",
    "folds",
    "epochs",
    "alpha",
    "domain",
    "ensemble",
    "weights",
)
ROWS_SHOWN = 20


@with_settings(*TRAINING_ONLY, *IMPORTING)
@with_columns("site", "event", "split")
def embed(
    inputs: options.Inputs,
    settings: Settings,
    columns: Columns,
    mpp: options.Mpp = None,
) -> None:
    """Fill the feature cache, so that training and predicting start at once."""
    cases = read_cases(inputs, mpp, columns)

    tell_device(settings.device, settings.scheduler)
    with progress_bars() as progress:
        outcomes = msd.embed(cases, settings, progress=progress)
    counts = [each for each in outcomes if isinstance(each, int)]
    typer.echo(f"{sum(counts):,} patches of {len(counts)} of {len(cases)} slides are encoded.")
    raise typer.Exit(SOME_FAILED if len(counts) < len(cases) else 0)


@with_settings()
@with_columns()
def train(
    cohort: Annotated[
        Path, typer.Argument(help="A cohort table, a study, or a folder with a subfolder for each class.")
    ],
    out: Annotated[Path, typer.Option(help="The model's folder.")],
    settings: Settings,
    columns: Columns,
    reviews: options.Reviews = None,
    mpp: options.Mpp = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model, and show how it does on patients that it has not seen."""
    cases = reviewed(read_cases([cohort], mpp, columns, features=settings.features), reviews)
    from napari_msdamil.cohort.table import write_cohort
    from napari_msdamil.storage.models.cohort import folds_file
    from napari_msdamil.storage.models.model import private_segmenter_file
    from napari_msdamil.storage.patterns import with_rules_of

    settings = with_rules_of(cohort, settings)
    tell_device(settings.device, settings.scheduler)
    with progress_bars() as progress, model_target(out, overwrite, progress):
        model = msd.train(cases, settings, on_draft=partial(_tell_draft, progress), progress=progress)
        model.save(out, overwrite=overwrite)
    folds = folds_file(out)
    if folds != cohort.resolve():
        write_cohort(model.cohort, folds, overwrite=True)
    if model.segmenter and model.segmenter.patients:
        model.segmenter.save(private_segmenter_file(out), overwrite=True)
    model.plot(plots := f"{out.resolve()}.plots.png")
    typer.echo(f"{model.summary()}\nThe plots are in {plots}\nThe folds are in {folds}\nSaved to {out}")
    raise typer.Exit(SOME_FAILED if model.failures else 0)


@with_columns("site", "event", "split")
def predict(
    model: Annotated[Path, typer.Argument(help="A model's folder.")],
    inputs: options.Inputs,
    out: options.Out,
    columns: Columns,
    masks: Annotated[bool, typer.Option("--masks", help="Add the tumor/stroma mask to each result.")] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Encode only a sample at the higher magnifications.")
    ] = False,
    out_of_fold: Annotated[
        bool, typer.Option("--out-of-fold", help="Score training patients by the fold that never saw them.")
    ] = False,
    encoder: options.Encoder = None,
    features: options.Features = None,
    patch_side: options.PatchSide = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write predictions.csv and patients.csv, and for each slide a result that napari opens."""
    cases = read_cases(inputs, mpp, columns, features=features)
    from napari_msdamil.storage.results.tables import FLAGS, OK, PREDICTIONS

    loaded = msd.load_model(model, encoder)
    tell_device(device, scheduler)
    with progress_bars() as progress:
        rows = msd.predict_many(
            loaded,
            cases,
            out,
            with_mask=masks,
            quick=quick,
            out_of_fold=out_of_fold,
            overwrite=overwrite,
            features=features,
            patch_side=patch_side,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )
    scored = rows[rows["status"] == OK]
    for row in scored.head(ROWS_SHOWN).to_dict("records"):
        flags = "".join(f", {name.replace('_', ' ')}" for name in FLAGS if row[name])
        typer.echo(f"{row['slide']}: {_answer(row)}{flags}")
    unfamiliar = sum(scored["unfamiliar"])
    typer.echo(f"Scored {len(scored)} of {len(rows)} slides, {unfamiliar} unfamiliar: {out / PREDICTIONS}")
    raise typer.Exit(SOME_FAILED if len(scored) < len(rows) else 0)


@with_columns("event", "split")
def adapt(
    model: Annotated[Path, typer.Argument(help="A model's folder.")],
    cohort: Annotated[
        Path, typer.Argument(help="A cohort table, a study, or a folder with a subfolder for each class.")
    ],
    out: Annotated[Path, typer.Option(help="The new model's folder.")],
    columns: Columns,
    reviews: options.Reviews = None,
    one_slide_per_patient: options.OneSlide = False,
    encoder: options.Encoder = None,
    features: options.Features = None,
    patch_side: options.PatchSide = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a model's probabilities to ten or so labelled slides of a new site."""
    cases = reviewed(read_cases([cohort], mpp, columns, features=features), reviews)

    loaded = msd.load_model(model, encoder)
    with progress_bars() as progress, model_target(out, overwrite, progress):
        adapted = msd.adapt(
            loaded,
            cases,
            label=columns["label"],
            one_slide_per_patient=one_slide_per_patient,
            features=features,
            patch_side=patch_side,
            device=device,
            progress=progress,
        )
        adapted.save(out, overwrite=overwrite)
    typer.echo(f"{adapted.summary()}\nSaved to {out}")


def models(
    study: Annotated[Path, typer.Argument(help="A study's folder.")],
    model: Annotated[
        list[str] | None, typer.Option(help="Compare only this one; give it again for each.")
    ] = None,
    disagree: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="List the slides on which two models disagree."),
    ] = None,
) -> None:
    """Compare a study's models on the same held-out patients, and with tissue area alone."""
    with progress_bars() as progress:
        comparison = msd.compare_models(study, model or disagree or (), progress=progress)
    typer.echo(comparison.summary())
    if disagree:
        rows = comparison.disagreements(*disagree)
        typer.echo(f"\n{rows.to_string(index=False) if len(rows) else 'They agree on every slide.'}")


def _tell_draft(progress: Progress, draft: "msd.Model") -> None:
    """It is not saved, since it must not take the place of a full model in --out."""
    from napari_msdamil.evaluation.metrics.summary import main_figure

    text = (
        f"The draft has {main_figure(draft.held_out)} on {draft.held_out['patients']} held-out patients. "
        "The full model follows. To keep the draft, press Ctrl-C and give the command again with --draft."
    )
    progress.emit(Note(text))


def _answer(row: dict[Any, Any]) -> str:
    prediction = row["prediction"]
    text = prediction if isinstance(prediction, str) else f"{prediction:.4g}"
    if row["unfamiliar"]:
        return f"{text} (not reliable)"
    score = row.get(f"p_{prediction}", row.get("risk"))
    return text if score is None else f"{text} ({score:.2f})"
