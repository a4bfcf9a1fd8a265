"""The command that shows what a model learnt."""

from pathlib import Path
from typing import Annotated

import typer

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, progress_bars
from napari_msdamil.cli.training import Columns, read_cases, with_columns


@with_columns("event", "split")
def patterns(
    model: Annotated[Path, typer.Argument(help="A model's folder.")],
    cohort: Annotated[Path, typer.Argument(help="A cohort table, a study, or a folder of slides.")],
    out: options.Out,
    columns: Columns,
    encoder: options.Encoder = None,
    features: options.Features = None,
    patch_side: options.PatchSide = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Show the patterns of tissue that a model relies on: patterns.csv, slides.csv and patterns.html."""
    cases = read_cases([cohort], mpp, columns, features=features)
    from napari_msdamil.storage.patterns import as_study
    from napari_msdamil.workflows.patterns.report import RULES, check_target, save_patterns

    check_target(out, overwrite=overwrite)
    loaded = msd.load_model(model, encoder)
    with progress_bars() as progress:
        found = msd.patterns(
            loaded,
            cases,
            label=columns["label"],
            features=features,
            patch_side=patch_side,
            device=device,
            progress=progress,
        )
        if (study := as_study(cohort)) is not None:
            found.share_with(study)
        page = save_patterns(found, out, overwrite=overwrite, progress=progress)
    for each in found:
        typer.echo(
            f"{each.number:>2}. {each.name}{': ' * bool(each.name)}{each.facts()}"
            + " · follows the site" * each.follows_site
        )
    typer.echo("\n".join([*found.notes(), f"The page is {page}"]))
    typer.echo(f"To leave a pattern out, train again with --ignore {out / RULES / 'NUMBER.json'}")
    raise typer.Exit(SOME_FAILED if found.cohort.failures else 0)
