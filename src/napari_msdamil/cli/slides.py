"""Commands that look at one slide."""

import json
from pathlib import Path
from typing import Annotated

import typer

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import notes_only
from napari_msdamil.core.files import write_file


def view(
    target: Annotated[
        Path | None, typer.Argument(help="A slide, or a study's folder. In any other folder, one is started.")
    ] = None,
    result: Annotated[
        Path | None, typer.Option(help="A slide's result, or the folder that holds it.")
    ] = None,
    mpp: options.Mpp = None,
) -> None:
    """Open napari on a study, or on a slide and its result. With neither, on the last study."""
    from napari_msdamil.gui.launch import launch

    launch(target, result, mpp)


def info(
    slide: Annotated[Path, typer.Argument(help="The slide to describe.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    mpp: options.Mpp = None,
) -> None:
    """Print a slide's format, size, µm/px and stored levels."""
    opened = msd.open_slide(slide, mpp)
    source = opened.source
    levels = [
        {"width": level.shape[1], "height": level.shape[0], "downsample": round(down[1], 4)}
        for level, down in zip(source.levels, opened.pyramid.downsamples, strict=True)
    ]
    facts = {
        "slide": str(slide),
        "format": source.format,
        "width": opened.shape[1],
        "height": opened.shape[0],
        "mpp": opened.mpp,
        "stated_mpp": source.spacing[1] if source.spacing else None,
        "brightfield": source.brightfield,
    }
    if as_json:
        typer.echo(json.dumps(facts | {"levels": levels}, indent=2))
        return
    for name, value in facts.items():
        typer.echo(f"{name:12}{'unknown' if value is None else value}")
    for index, level in enumerate(levels):
        typer.echo(
            f"level {index:<6}{level['width']} x {level['height']} px, downsample {level['downsample']:g}"
        )


def tissue(
    slide: Annotated[Path, typer.Argument(help="The slide.")],
    out: Annotated[Path | None, typer.Option(help="Write the mask as a PNG file, at 8 µm/px.")] = None,
    use: Annotated[
        Path | None, typer.Option(help="From now on use this image or GeoJSON file as the slide's tissue.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Delete the slide's corrected mask.")] = False,
    study: Annotated[Path | None, typer.Option(help="The slide's tissue as this study has it.")] = None,
    mpp: options.Mpp = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure, write or correct the tissue mask that all analysis of a slide uses."""
    from napari_msdamil.core.files import refuse_existing
    from napari_msdamil.slides.corrections import as_png
    from napari_msdamil.workflows import tissue as masks

    opened = msd.open_slide(slide, mpp)
    if study:
        opened = masks.in_study(opened, study, mpp)
    if out:
        refuse_existing(out, overwrite=overwrite)
    if use:
        masks.correct_tissue(opened, use, overwrite=overwrite or reset, progress=notes_only())
    elif reset:
        masks.reset_tissue(opened)
    found = masks.tissue(opened)
    if out:
        write_file(out, as_png(found.values))
    how = "corrected" if opened.correction.exists else "as found"
    typer.echo(f"{found.values.sum() * found.cell**2 / 1e6:.3f} mm² of tissue, {how}.")
