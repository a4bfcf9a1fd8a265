"""The command that checks attention against IHC, and counts the marker."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import SOME_FAILED, progress_bars
from napari_msdamil.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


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
    nuclear: Annotated[
        list[str] | None,
        typer.Option(metavar="MARKER", help="Count this marker's nuclei; give it again for each."),
    ] = None,
    area: Annotated[
        list[str] | None, typer.Option(metavar="MARKER", help="Measure this marker's stained area; likewise.")
    ] = None,
    qupath: Annotated[bool, typer.Option("--qupath", help="Write the counted nuclei as GeoJSON.")] = False,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Align IHC sections to their H&E, measure how attention agrees with the marker, and count it."""
    from napari_msdamil.ihc.agreement.marker import THRESHOLD
    from napari_msdamil.storage.results.agreement_table import read_landmarks
    from napari_msdamil.storage.results.tables import OK
    from napari_msdamil.workflows.compare.cohort import TABLE, CompareJob, compare_cohort

    cases, pairs = _cases(he, ihc or [], result, mpp), read_landmarks(landmarks) if landmarks else None
    if qupath and not nuclear:
        raise InputError("--qupath writes the nuclei of the markers that --nuclear names. Name one.")
    threshold = THRESHOLD if threshold is None else threshold
    kinds = _kinds(cases, nuclear or [], area or [])
    job = CompareJob(out, result, threshold, pairs, segment, device, seed, overwrite, kinds, qupath)
    with progress_bars() as progress:
        table = compare_cohort(cases, job, progress)
    _report(table)
    typer.echo(f"Wrote {out / TABLE}")
    if table["map"].isna().any() or ("count_status" in table and table.count_status.dropna().ne(OK).any()):
        raise typer.Exit(SOME_FAILED)


def _cases(he: Path, sections: list[Path], result: Path | None, mpp: float | None) -> list["msd.Case"]:
    """For one slide, what a batch would note and skip is bad input."""
    from napari_msdamil.cohort.inputs import gather
    from napari_msdamil.cohort.sheet import is_table
    from napari_msdamil.storage.results.result import find_result

    if is_table(he) != (not sections):
        raise InputError(f"{he}: give an H&E slide and its IHC sections, or a cohort table alone.")
    if not sections:
        return gather([he], mpp)
    slide = msd.open_slide(he, mpp)
    if result and not find_result(result, slide):
        raise InputError(f"{result} holds no result of {he}.")
    stems = [msd.open_slide(path).path.stem for path in sections]
    markers = stems if len(set(stems)) == len(stems) else map(str, sections)
    return [msd.Case(he, mpp=mpp, ihc=dict(zip(markers, sections, strict=True)))]


def _kinds(cases: list["msd.Case"], nuclear: list[str], area: list[str]) -> dict[str, str]:
    """Return the kind of each marker that is to be counted. Letter case does not matter."""
    from napari_msdamil.ihc.counting.fields import AREA, NUCLEAR

    markers = dict.fromkeys(marker for case in cases for marker in case.ihc)
    kinds: dict[str, str] = {}
    for name, kind in [(name, NUCLEAR) for name in nuclear] + [(name, AREA) for name in area]:
        if not (meant := [marker for marker in markers if marker.casefold() == name.casefold()]):
            raise InputError(f"No section has the marker {name}. There are: {', '.join(markers) or 'none'}.")
        if any(kinds.setdefault(marker, kind) != kind for marker in meant):
            raise InputError(f"{name} is given to both --nuclear and --area. Choose one.")
    return kinds


def _report(table: "pd.DataFrame") -> None:
    from napari_msdamil.storage.results.agreement_table import FIGURES, statistic_in
    from napari_msdamil.storage.results.tables import OK

    for (slide, marker), own in table.groupby(["slide", "marker"], sort=False):
        rows = [row.dropna().to_dict() for _, row in own.iterrows()]
        typer.echo(f"{slide} and {marker}")
        if warnings := rows[0].get("warnings"):
            typer.echo(f"  {warnings}")
        for row in rows:
            figures = ", ".join(f"{name} {statistic_in(row, name)}" for name in FIGURES)
            typer.echo(
                f"  {row.get('map', 'no score'):22}{figures if row['status'] == OK else row['status']}"
            )
        _report_count(rows[0])


def _report_count(row: dict[str, Any]) -> None:
    from napari_msdamil.ihc.counting.fields import NUCLEAR
    from napari_msdamil.ihc.counting.shares import REGIONS
    from napari_msdamil.storage.results.agreement_table import statistic_in

    if "count_status" in row and "kind" not in row:
        typer.echo(f"  {'not counted':22}{row['count_status']}")
    for region, title in REGIONS.items():
        if counted := row.get(f"{region}_counted"):
            percent, h_score = (statistic_in(row, f"{region}_{name}") for name in ("percent", "h_score"))
            nuclei = f"% of {counted:,} nuclei, H-score {h_score:.0f}"
            typer.echo(f"  {title:22}{percent:.1f} {nuclei if row['kind'] == NUCLEAR else '% of the area'}")
