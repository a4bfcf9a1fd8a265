"""The figures of metrics.json as tables of text, for the report and the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from napari_msdamil.core.wording import aligned
from napari_msdamil.evaluation.experiment import EXTERNAL, INTERNAL
from napari_msdamil.evaluation.metrics.summary import (
    Figures,
    headline_metrics,
    shown,
    unscored_text,
    with_interval,
)
from napari_msdamil.evaluation.metrics.table import TITLES


@dataclass(frozen=True)
class ReportTable:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        return "\n".join([self.title, *aligned([self.header, *self.rows])])


def cohort_name(where: str, cohort: Figures) -> str:
    """A cross-validation that holds hospitals out is not called internal."""
    return "unseen hospitals" if where == INTERNAL and cohort.get("new_sites") else where


def overview(figures: Figures) -> ReportTable:
    names = _compared(figures)
    rows = [
        [run["name"], where, *_counts(cohort), *(with_interval(cohort[name]) for name in names)]
        for run, where, cohort in _each(figures, baseline=True)
    ]
    internal = figures["runs"][0][INTERNAL]
    over = ", or of whole hospitals where those are unseen" * (internal.get("resampled") == "sites")
    note = (
        f"With 95% intervals from a bootstrap of patients{over}. All rows of a cohort rest on the same "
        "patients: a slide that one method could not score is left out for all. A model has shown little "
        "until it beats tissue area alone."
    )
    title = "Held-out patients" + " of unseen hospitals" * bool(internal.get("new_sites"))
    return ReportTable(title, note, ["Method", "Cohort", *_titles(names)], rows)


def own_slides(figures: Figures) -> ReportTable:
    names = _compared(figures)
    rows = [
        [run["name"], where, *_counts(own), *(with_interval(own[name]) for name in names)]
        for run, where, cohort in _each(figures)
        if (own := cohort.get("own_slides"))
    ]
    note = "These methods scored slides that another could not. The rows cannot be compared with each other."
    return ReportTable(
        "On all the slides that a method scored", note, ["Method", "Cohort", *_titles(names)], rows
    )


def per_class(figures: Figures) -> ReportTable:
    names = ("sensitivity", "specificity", "precision", "f1", "auc", "average_precision", "brier")
    rows = [
        [
            *(
                run["name"],
                where,
                label,
                str(cohort["patients_per_class"][label]),
                str(cohort["unscored"][label]),
            ),
            *(with_interval(cohort["per_class"][label][name]) for name in names),
        ]
        for run, where, cohort in _each(figures)
        for label in shown(figures)
    ]
    note = "Each class against the rest. Sensitivity is also called recall."
    return ReportTable("By class", note, ["Method", "Cohort", "Class", *_titles(names)], rows)


def per_site(figures: Figures) -> ReportTable:
    names = headline_metrics(figures["runs"][0][INTERNAL])
    rows = [
        [run["name"], where, site, *_counts(own), *(with_interval(own[name]) for name in names)]
        for run, where, cohort in _each(figures)
        for site, own in cohort.get("sites", {}).items()
    ]
    note = "A figure is undefined at a site whose patients are all alike."
    if any(row[1] == INTERNAL for row in rows):
        note += " Internal rows come from models that saw other patients of the same site."
    return ReportTable("By site", note, ["Method", "Cohort", "Site", *_titles(names)], rows)


def differences(figures: Figures) -> ReportTable:
    names = _compared(figures)
    rows = [
        [pair["name"], pair["minus"], cohort_name(where, figures["runs"][0][where])]
        + [with_interval(pair[where][name], "+") for name in names]
        for pair in figures["differences"]
        for where in (INTERNAL, EXTERNAL)
        if where in pair
    ]
    note = (
        "Both sides are scored on the same resamples. An interval that holds 0 shows no "
        "difference. The intervals are not corrected for the number of comparisons."
    )
    return ReportTable(
        "Paired differences", note, ["Method", "Minus", "Cohort", *map(TITLES.__getitem__, names)], rows
    )


def _compared(figures: Figures) -> list[str]:
    first = figures["runs"][0][INTERNAL]
    return headline_metrics(first) + ["average_precision"] * ("average_precision" in first)


def _each(figures: Figures, *, baseline: bool = False) -> Iterator[tuple[Figures, str, Figures]]:
    for run in figures["runs"] + [figures["area_baseline"]] * baseline:
        for where in filter(run.__contains__, (INTERNAL, EXTERNAL)):
            yield run, cohort_name(where, run[where]), run[where]


def _counts(cohort: Figures) -> list[str]:
    return [str(cohort["patients"]), unscored_text(cohort)]


def _titles(names: Sequence[str]) -> list[str]:
    return ["Patients", "Unscored slides", *(TITLES[name] for name in names)]
