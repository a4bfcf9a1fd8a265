"""report.html, one file that needs no network and runs no script, and its gist as text."""

from base64 import b64encode
from collections.abc import Iterator
from itertools import cycle
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_msdamil.evaluation.experiment import AREA, EXTERNAL, INTERNAL, Experiment
from napari_msdamil.evaluation.metrics.summary import Figures, describe, main_figure, shown
from napari_msdamil.evaluation.report import drawing, papers, tables
from napari_msdamil.evaluation.report.curves import curves


def render(experiment: Experiment, figures: Figures, failures: list[str]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    colours = {AREA: drawing.GREY} | dict(zip(experiment.runs, cycle(drawing.COLOURS)))
    makers = (tables.own_slides, tables.per_class, tables.per_site, tables.differences, papers.folds)
    return environment.get_template("report.html").render(
        experiment=experiment,
        figures=figures,
        failures=failures,
        overview=tables.overview(figures),
        details=[
            table for table in (*(make(figures) for make in makers), *papers.ecdedl(figures)) if table.rows
        ],
        colours=colours,
        curves=list(_curves(experiment, shown(figures), colours)),
        charts=[] if shown(figures) else list(_charts(experiment)),
    )


def summary(figures: Figures) -> str:
    """Return the main figures as plain text: sentences for one run, and tables for several."""
    run, *others = figures["runs"]
    if others:
        main = papers.ecdedl(figures) or [papers.folds(figures)]
        parts = [table.text() for table in (tables.overview(figures), *main) if table.rows]
    else:
        parts = [
            f"{run['name']}, {where}\n{describe(run[where])}\n"
            f"  {AREA}: {main_figure(figures['area_baseline'][where])}"
            for where in (INTERNAL, EXTERNAL)
            if where in run
        ]
    trained = "\n".join(f"{each['name']}. {each['trained']}" for each in figures["runs"])
    return "\n\n".join([*parts, trained, *figures["notes"]])


def _curves(experiment: Experiment, labels: list[str], colours: dict[str, str]) -> Iterator[dict[str, Any]]:
    """Yield each class's curves, which have a line for each run."""
    endpoint = experiment.endpoint
    for label in labels:
        for where, sample in experiment.samples.items():
            lines = [
                (endpoint.patients(sample.cases, sample.compared(name)), colour)
                for name, colour in colours.items()
            ]
            if svg := curves(lines, endpoint.outputs.index(label)):
                yield {"label": label, "where": where, "svg": svg}


def _charts(experiment: Experiment) -> Iterator[dict[str, Any]]:
    """Yield the task's own plots, for each run."""
    endpoint = experiment.endpoint
    for name in experiment.runs:
        for where, sample in experiment.samples.items():
            charts = endpoint.charts(endpoint.patients(sample.cases, sample.compared(name)))
            yield {"name": name, "where": where, "svg": drawing.picture(charts, "svg", (4.8, 3.8))}
