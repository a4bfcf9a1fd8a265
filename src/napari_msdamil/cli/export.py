"""Commands that export results, a figure, and what a paper needs."""

from pathlib import Path
from typing import Annotated

import typer

import napari_msdamil as msd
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
    chosen = formats.replace(",", " ").split()
    with progress_bars() as progress:
        done = msd.export(results, out, formats=chosen, slides=slides, overwrite=overwrite, progress=progress)
    typer.echo(f"Exported {len(done.folders)} of {len(done.folders) + len(done.failures)} results to {out}")
    raise typer.Exit(SOME_FAILED if done.failures else 0)


def figure(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="One slide's result.")],
    out: Annotated[Path, typer.Option(help="The file to write: .pdf, .svg, .png or .tif.")],
    show: Annotated[
        str | None,
        typer.Option(help="Some of slide,attention,contribution,evidence,mask,ihc. By default all."),
    ] = None,
    name: Annotated[str | None, typer.Option("--class", help="The class that the maps are for.")] = None,
    box: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="TOP LEFT BOTTOM RIGHT", help="Only this part of the slide, in µm."),
    ] = None,
    look: Annotated[str, typer.Option(help="fine, patches or paper.")] = "fine",
    opacity: Annotated[int, typer.Option(help="How much the maps hide the tissue, in percent.")] = 60,
    own_range: Annotated[bool, typer.Option("--own-range", help="Give each scale its own range.")] = False,
    model: Annotated[
        Path | None, typer.Option(help="The result's model, to refine interpolated maps.")
    ] = None,
    slide: Annotated[Path | None, typer.Option(help="The slide, if it has moved.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a figure of a result: the H&E, the maps at each scale, the mask and IHC."""
    with progress_bars() as progress:
        msd.figure(
            result,
            out,
            show=None if show is None else show.replace(",", " ").split(),
            name=name,
            box=box,
            look=look,
            opacity=opacity,
            own_range=own_range,
            model=msd.load_model(model) if model else None,
            slide=slide,
            overwrite=overwrite,
            progress=progress,
        )
    typer.echo(f"Wrote {out}")


def paper(
    model: Annotated[Path, typer.Argument(help="A model's folder, or a study.")],
    out: options.Out,
    name: Annotated[
        str | None, typer.Option(help="Which of a study's models. By default the newest.")
    ] = None,
    validation: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A folder that validate wrote. Give it again for each."),
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(help="A clinical column for the table of the cohorts. By default all.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model's methods with citations, tables of its cohorts and results, and vector figures."""
    with progress_bars() as progress:
        page = msd.paper(
            model,
            out,
            name=name,
            validations=validation or (),
            columns=column or (),
            overwrite=overwrite,
            progress=progress,
        )
    typer.echo(f"Open {page}")
