"""Commands that write a study's table, and plot its columns."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import progress_bars
from napari_msdamil.core.errors import InputError

StudyFolder = Annotated[Path, Argument(metavar="STUDY", help="A study's folder.")]


def table(
    study: StudyFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write: .csv, .tsv or .xlsx.")],
    by: Annotated[str, Option(help="A row for each case, or for each patient.")] = "case",
    overwrite: options.Overwrite = False,
) -> None:
    """Write all that a study knows as one table: clinical columns, answers, measurements and reviews."""
    from napari_msdamil.core.files import refuse_existing
    from napari_msdamil.storage.results.tables import write_table
    from napari_msdamil.storage.study import existing_study

    if out.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{out}: a table is written as .csv, .tsv or .xlsx.")
    refuse_existing(out, overwrite=overwrite)
    with progress_bars() as progress:
        frame = existing_study(study).table(by, progress)
    write_table(frame, out)
    echo(f"Wrote {len(frame):,} rows and {frame.shape[1]:,} columns to {out}")


def plot(
    study: StudyFolder,
    x: Annotated[str, Argument(help="A column of the study's table.")],
    y: Annotated[str | None, Argument(help="Another, to compare by the first.")] = None,
    event: options.Event = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The picture (.svg, .pdf, .png), or its points (.csv, .xlsx)."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Plot and test two columns of a study's table: groups, a scatter or survival curves."""
    with progress_bars() as progress:
        made = msd.plot(study, x, y, event=event, progress=progress)
    if out:
        made.save(out, overwrite=overwrite)
    echo(made.summary())
