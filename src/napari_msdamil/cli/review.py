"""Commands that review a folder of results, and train again with its corrections."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, progress_bars
from napari_msdamil.cli.training import model_target

Results = Annotated[Path, Argument(help="A folder of results, as `msdamil predict` writes it.")]


def review(results: Results) -> None:
    """Open napari on the worklist of a folder of results."""
    from napari_msdamil.gui.launch import launch_review

    launch_review(results)


def readers(
    study: Annotated[Path, Argument(help="A study, or a folder of results.")],
    model: Annotated[
        str | None, Option(help="The study's model to compare with; by default the newest.")
    ] = None,
) -> None:
    """Give Cohen's kappa between the readers and against a model, and list their disagreements."""
    with progress_bars() as progress:
        comparison = msd.compare_readers(study, model, progress=progress)
    echo(comparison.summary())


def retrain(
    model: Annotated[Path, Argument(help="The model whose settings are used again.")],
    results: Results,
    out: Annotated[Path, Option(help="The new model's folder.")],
    cohort: Annotated[Path | None, Option(help="Train on this cohort, not on that of the results.")] = None,
    encoder: options.Encoder = None,
    features: options.Features = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model again, with the labels that were corrected in review."""
    with progress_bars() as progress, model_target(out, overwrite, progress):
        made = msd.retrain(
            model, results, cohort, encoder=encoder, features=features, device=device, progress=progress
        )
        made.save(out, overwrite=overwrite)
    echo(f"{made.summary()}\nSaved to {out}")
    raise Exit(SOME_FAILED if made.failures else 0)
