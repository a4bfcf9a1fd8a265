"""The command that finds tumor and stroma."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, progress_bars, tell_device
from napari_msdamil.cli.models import ROWS_SHOWN
from napari_msdamil.cli.training import read_cases


def segment(
    inputs: options.Inputs,
    out: Annotated[
        Path | None, typer.Option(help="The folder to write. A study keeps its masks without.")
    ] = None,
    segmenter: Annotated[
        str | None, typer.Option(metavar="PATH", help="A saved segmenter or starter, in place of a study's.")
    ] = None,
    no_tumor: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="First learn that slides with this label hold no tumor."),
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(help="NAME=PATH of the starter's encoder, where it cannot be downloaded.")
    ] = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write tumor/stroma masks that napari opens, and areas.csv. For carcinoma, not lymphoma."""
    cases = read_cases(inputs, mpp)
    from napari_msdamil.storage.results.tables import OK
    from napari_msdamil.workflows.segment.many import TABLE, segment_many

    tell_device(device, scheduler)
    if encoder:
        from napari_msdamil.segmentation.tokens import starter_backbone

        starter_backbone(encoder)
    with progress_bars() as progress:
        rows = segment_many(
            cases,
            out,
            segmenter=segmenter,
            no_tumor=no_tumor or (),
            overwrite=overwrite,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )
    done = rows[rows["status"] == OK]
    for _, row in done.head(ROWS_SHOWN).iterrows():
        typer.echo(_line(row.dropna().to_dict()))
    where = out / TABLE if out else "the study keeps the masks, and `msdamil table` writes their areas."
    typer.echo(f"Segmented {len(done)} of {len(rows)} slides: {where}")
    raise typer.Exit(SOME_FAILED if len(done) < len(rows) else 0)


def _line(row: dict[str, Any]) -> str:
    names = {
        "tumor_stroma_ratio": "ratio",
        "bed_ratio": "in the bed",
        "field_ratio": "in the stroma-richest field",
    }
    ratios = [f"{name} {row[column]:.2f}" for column, name in names.items() if column in row]
    areas = f"tumor {row['tumor_mm2']:.3f} mm², stroma {row['stroma_mm2']:.3f} mm²"
    figures = ", ".join([areas, *(ratios or [f"ratio none, with {row['no_ratio']}"])])
    return f"{row['slide']}: {figures}{' (imported mask)' * (row['mask'] == 'imported')}"
