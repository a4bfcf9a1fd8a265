"""report.html, one file that needs no network and runs no script, and its gist as text."""

from base64 import b64encode
from collections.abc import Iterator
from itertools import cycle
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_msdamil.evaluation.experiment import AREA, EXTERNAL, INTERNAL, Study
from napari_msdamil.evaluation.metrics.patients import by_patient
from napari_msdamil.evaluation.metrics.summary import describe, shown, with_interval
from napari_msdamil.evaluation.report import papers, plots, tables


def render(study: Study, figures: tables.Figures, failures: list[str]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    colours = {AREA: plots.GREY} | dict(zip(study.runs, cycle(plots.COLOURS)))
    makers = (tables.own_slides, tables.per_class, tables.per_site, tables.differences, papers.folds)
    return environment.get_template("report.html").render(
        study=study,
        figures=figures,
        failures=failures,
        overview=tables.overview(figures),
        details=[
            table for table in (*(make(figures) for make in makers), *papers.ecdedl(figures)) if table.rows
        ],
        colours=colours,
        curves=list(_curves(study, shown(figures), colours)),
    )


def summary(figures: tables.Figures) -> str:
    """Return the main figures as plain text: sentences for one run, and tables for several."""
    run, *others = figures["runs"]
    if others:
        main = papers.ecdedl(figures) or [papers.folds(figures)]
        parts = [table.text() for table in (tables.overview(figures), *main) if table.rows]
    else:
        parts = [
            f"{run['name']}, {where}\n{describe(run[where])}\n"
            f"  {AREA}: AUC {with_interval(figures['area_baseline'][where]['auc'])}"
            for where in (INTERNAL, EXTERNAL)
            if where in run
        ]
    return "\n\n".join([*parts, *figures["notes"]])


def _curves(study: Study, labels: list[str], colours: dict[str, str]) -> Iterator[dict[str, Any]]:
    for label in labels:
        for where, sample in study.samples.items():
            lines = [
                (by_patient(sample.cases, sample.compared(name), study.classes), colour)
                for name, colour in colours.items()
            ]
            if svg := plots.curves(lines, study.classes.index(label)):
                yield {"label": label, "where": where, "svg": svg}
