"""The files of the export for a paper."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.sheet import write_sheet
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import atomic_folder, refuse_existing
from napari_msdamil.core.pages import page
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.evaluation.report.drawing import picture
from napari_msdamil.exports.paper.methods import methods
from napari_msdamil.exports.paper.sources import Sources
from napari_msdamil.exports.paper.tables import all_tables

PAGE, METHODS = "paper.html", "methods.txt"
OURS = re.compile(rf"{PAGE}|{METHODS}|(tables|figures)(/\d+-[\w-]*\.(csv|pdf|svg))?|(.*/)?\.DS_Store")
INCHES = 3.8, 3.8


def check_target(out: Path, *, overwrite: bool) -> None:
    """Raise unless the export may be written there. Only another export is ever replaced."""
    refuse_existing(out, overwrite=overwrite)
    if out.is_file() or not all(OURS.fullmatch(each.relative_to(out).as_posix()) for each in out.rglob("*")):
        raise InputError(f"{out} holds something other than an export for a paper. Choose a new folder.")


def write_paper(
    out: Path, sources: Sources, columns: Sequence[str], notes: Sequence[str], progress: Progress
) -> None:
    paragraphs, references = methods(sources)
    tables = all_tables(sources, columns)
    charts = [
        (f"{sources.facts.own_cohort}, held out", chart) for chart in sources.facts.charts if sources.held_out
    ]
    charts += [(each.title, chart) for each in sources.validations for chart in each.charts]
    with atomic_folder(out) as temporary:
        for number, table in enumerate(tables, 1):
            write_sheet(
                [table.header, *table.rows], temporary / "tables" / f"{_stem(number, table.title)}.csv"
            )
        figures = []
        for (number, (cohort, chart)), _ in progress.parts("Drawing", list(enumerate(charts, 1))):
            stem = _stem(number, f"{cohort} {chart.title}")
            write_sheet(_numbers(chart), temporary / "figures" / f"{stem}.csv")
            drawn = {kind: picture([chart], kind, INCHES) for kind in ("pdf", "svg")}
            for kind, content in drawn.items():
                (temporary / "figures" / f"{stem}.{kind}").write_bytes(content)
            figures.append({"cohort": cohort, "title": chart.title, "svg": drawn["svg"]})
        numbered = "\n".join(f"[{number}] {each}" for number, each in enumerate(references, 1))
        shown = {"paragraphs": paragraphs, "references": references, "tables": tables, "figures": figures}
        texts = {
            METHODS: "\n\n".join([*paragraphs, numbered]) + "\n",
            PAGE: page(
                "exports/paper/paper.html", title=f"For a paper: {sources.task.title}", notes=notes, **shown
            ),
        }
        for name, text in texts.items():
            (temporary / name).write_text(text, "utf-8", "backslashreplace")


def _stem(number: int, title: str) -> str:
    return f"{number}-" + re.sub(r"[^a-z0-9]+", "-", title.lower())[:60].strip("-")


def _numbers(chart: Chart) -> Iterator[list[Any]]:
    """Yield the rows from which the chart can be drawn again."""
    if chart.counts:
        yield [f"{chart.y} ↓ {chart.x} →", *chart.classes]
        yield from ([name, *row] for name, row in zip(chart.classes, chart.counts, strict=True))
        return
    lines = [line for line in chart.lines if line.style != "guide"]
    names = {line.colour: line.name for line in lines if line.name}
    counted = ["patients"] * any(line.patients for line in lines)
    yield ["curve", chart.x, chart.y, *counted]
    for line in lines:
        name = names.get(line.colour, chart.title) + ", censored" * (line.style == "ticks")
        for at, point in enumerate(zip(line.x, line.y, strict=True)):
            yield [name, *point, *(line.patients[at] if line.patients else None for _ in counted)]
