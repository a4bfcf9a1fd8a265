"""The command that checks attention against IHC."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, progress_bars
from napari_msdamil.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from napari_msdamil.cohort.case import Case


def compare(
    he: Annotated[
        Path, typer.Argument(metavar="HE", help="An H&E slide, or a cohort table with ihc columns.")
    ],
    out: options.Out,
    ihc: Annotated[
        list[Path] | None, typer.Argument(metavar="[IHC]...", help="The H&E slide's IHC sections.")
    ] = None,
    result: Annotated[
        Path | None, typer.Option(help="The slide's result, or the folder that predict wrote.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The optical density from which DAB is positive. [default: 0.15]")
    ] = None,
    landmarks: Annotated[
        Path | None, typer.Option(help="A CSV file of he_x, he_y, ihc_x, ihc_y, for a pair that was refused.")
    ] = None,
    segment: Annotated[
        bool, typer.Option("--segment", help="Make a tumor mask where there is none.")
    ] = False,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Align IHC sections to their H&E, and measure how attention agrees with the marker."""
    from napari_msdamil.ihc.agreement.marker import THRESHOLD
    from napari_msdamil.storage.results.agreement_table import read_landmarks
    from napari_msdamil.workflows.compare.cohort import TABLE, CompareJob, compare_cohort

    cases, pairs = _cases(he, ihc or [], result, mpp), read_landmarks(landmarks) if landmarks else None
    job = CompareJob(
        out, result, THRESHOLD if threshold is None else threshold, pairs, segment, device, seed, overwrite
    )
    with progress_bars() as progress:
        table = compare_cohort(cases, job, progress)
    _report(table)
    typer.echo(f"Wrote {out / TABLE}")
    if table["map"].isna().any():
        raise typer.Exit(SOME_FAILED)


def _cases(he: Path, sections: list[Path], result: Path | None, mpp: float | None) -> list["Case"]:
    """For one slide, what a batch would note and skip is bad input."""
    from napari_msdamil.cohort.case import Case
    from napari_msdamil.cohort.inputs import gather
    from napari_msdamil.cohort.sheet import is_table
    from napari_msdamil.slides.slide import open_slide
    from napari_msdamil.storage.results.result import find_result

    if is_table(he) != (not sections):
        raise InputError(f"{he}: give an H&E slide and its IHC sections, or a cohort table alone.")
    if not sections:
        return gather([he], mpp)
    slide = open_slide(he, mpp)
    if result and not find_result(result, slide):
        raise InputError(f"{result} holds no result of {he}.")
    stems = [open_slide(path).path.stem for path in sections]
    markers = stems if len(set(stems)) == len(stems) else map(str, sections)
    return [Case(he, mpp=mpp, ihc=dict(zip(markers, sections, strict=True)))]


def _report(table: "pd.DataFrame") -> None:
    from napari_msdamil.ihc.agreement.bootstrap import Statistic
    from napari_msdamil.storage.results.agreement_table import FIGURES
    from napari_msdamil.storage.results.tables import OK

    for (slide, marker), rows in table.groupby(["slide", "marker"], sort=False):
        typer.echo(f"{slide} and {marker}")
        for row in rows.fillna({"map": "no score"}).to_dict("records"):
            figures = (
                f"{name} {Statistic(row[name], row[f'{name}_low'], row[f'{name}_high'])}" for name in FIGURES
            )
            typer.echo(f"  {row['map']:22}{', '.join(figures) if row['status'] == OK else row['status']}")
