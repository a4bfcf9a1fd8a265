"""The command that exports results."""

from pathlib import Path
from typing import Annotated

import typer

from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, progress_bars


def export(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULTS...", help="Folders of results, or single results.")
    ],
    out: options.Out,
    formats: Annotated[str, typer.Option(help="Some of these, with commas.")] = "report,geojson,maps,tables",
    slides: Annotated[Path | None, typer.Option(help="The slides' folder, if they have moved.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write case reports, GeoJSON for QuPath, OME-Zarr maps and tables."""
    from napari_msdamil.workflows.export import export

    chosen = formats.replace(",", " ").split()
    with progress_bars() as progress:
        done = export(results, out, formats=chosen, slides=slides, overwrite=overwrite, progress=progress)
    typer.echo(f"Exported {len(done.folders)} of {len(done.folders) + len(done.failures)} results to {out}")
    raise typer.Exit(SOME_FAILED if done.failures else 0)
