"""report.html, one file that needs no network and runs no script, and its gist as text."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from napari_msdamil.core.pages import page
from napari_msdamil.evaluation.experiment import AREA, EXTERNAL, INTERNAL, Experiment
from napari_msdamil.evaluation.metrics.summary import Figures, describe, main_figure, shown
from napari_msdamil.evaluation.report import drawing, new_patients, papers, tables

PANELS = 3


def render(experiment: Experiment, figures: Figures, failures: list[str]) -> str:
    first = figures["runs"][0]
    colours = {AREA: -1} if figures["area_baseline"] else {}
    colours |= {name: index for index, name in enumerate(experiment.runs)}
    if "validation" in figures:
        title = f"Validation on {figures['validation']['name']}"
        main = new_patients.main_tables(figures)
        details = [tables.per_site(figures), tables.differences(figures)]
    else:
        title = "Evaluation"
        main = [tables.overview(figures)]
        makers = (tables.own_slides, tables.per_class, new_patients.calibration, tables.per_site)
        details = [make(figures) for make in (*makers, tables.differences, papers.folds)] + papers.ecdedl(
            figures
        )
    return page(
        "evaluation/report/report.html",
        title=f"{title}: {experiment.endpoint.title}",
        experiment=experiment,
        figures=figures,
        internal=first[INTERNAL],
        cohorts={where: tables.cohort_name(where, first[where]) for where in experiment.samples},
        failures=failures,
        main=main,
        details=[table for table in details if table.rows],
        colours={name: drawing.colour_of(index) for name, index in colours.items()},
        curves=list(_curves(experiment, colours)),
        charts=[] if shown(figures) else list(_charts(experiment)),
    )


def summary(figures: Figures) -> str:
    """Return the main figures as plain text: sentences for one run, and tables for several."""
    run, *others = figures["runs"]
    if "validation" in figures:
        parts = [table.text() for table in new_patients.main_tables(figures)]
    elif others:
        main = papers.ecdedl(figures) or [papers.folds(figures)]
        parts = [table.text() for table in (tables.overview(figures), *main) if table.rows]
    else:
        parts = [
            f"{run['name']}, {tables.cohort_name(where, run[where])}\n{describe(run[where])}\n"
            f"  {AREA}: {main_figure(figures['area_baseline'][where])}"
            for where in (INTERNAL, EXTERNAL)
            if where in run
        ]
    trained = "\n".join(f"{each['name']}. {each['trained']}" for each in figures["runs"])
    return "\n\n".join([*parts, trained, *figures["notes"]])


def _curves(experiment: Experiment, colours: dict[str, int]) -> Iterator[dict[str, Any]]:
    """Yield each class's curves, which have a line for each run. The page has the legend."""
    endpoint = experiment.endpoint
    for where, sample in experiment.samples.items():
        runs = [endpoint.curves(endpoint.patients(sample.cases, sample.compared(name))) for name in colours]
        charts = []
        for alike in zip(*runs, strict=True):
            pairs = zip(alike, colours.values(), strict=True)
            lines = [replace(chart.lines[-1], colour=colour) for chart, colour in pairs]
            charts.append(replace(alike[0], lines=[alike[0].lines[0], *lines]))
        for start in range(0, len(charts), PANELS):
            yield {"where": where, "svg": drawing.picture(charts[start : start + PANELS], "svg", (11, 3.6))}


def _charts(experiment: Experiment) -> Iterator[dict[str, Any]]:
    """Yield the task's own plots, for each run."""
    endpoint = experiment.endpoint
    for name in experiment.runs:
        for where, sample in experiment.samples.items():
            charts = endpoint.charts(endpoint.patients(sample.cases, sample.compared(name)))
            yield {"name": name, "where": where, "svg": drawing.picture(charts, "svg", (4.8, 4.2))}
