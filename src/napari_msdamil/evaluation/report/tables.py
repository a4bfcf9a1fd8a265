"""The figures of metrics.json as tables of text, for the report and the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from napari_msdamil.evaluation.experiment import EXTERNAL, INTERNAL
from napari_msdamil.evaluation.metrics.summary import TITLES, shown, unscored_text, with_interval

Figures = Mapping[str, Any]
HEADLINE = ("auc", "balanced_accuracy", "accuracy", "average_precision")
OF_A_CLASS = ("precision", "recall", "f1")


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([self.title, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])


def overview(figures: Figures) -> Table:
    rows = [
        [run["name"], where, *_counts(found), *(with_interval(found[name]) for name in HEADLINE)]
        for run, where, found in _each(figures, baseline=True)
    ]
    note = (
        "With 95% intervals from a bootstrap of patients. All rows of a cohort rest on the same patients: a "
        "slide that one method could not score is left out for all. A model has shown little until it beats "
        "tissue area alone."
    )
    return Table("Held-out patients", note, ["Method", "Cohort", *_titles(HEADLINE)], rows)


def own_slides(figures: Figures) -> Table:
    rows = [
        [run["name"], where, *_counts(own), *(with_interval(own[name]) for name in HEADLINE)]
        for run, where, found in _each(figures)
        if (own := found.get("own_slides"))
    ]
    note = "These methods scored slides that another could not. The rows cannot be compared with each other."
    return Table(
        "On all the slides that a method scored", note, ["Method", "Cohort", *_titles(HEADLINE)], rows
    )


def per_class(figures: Figures) -> Table:
    names = (*OF_A_CLASS, "auc", "average_precision")
    rows = [
        [
            *(
                run["name"],
                where,
                label,
                str(found["patients_per_class"][label]),
                str(found["unscored"][label]),
            ),
            *(with_interval(found["per_class"][label][name]) for name in names),
        ]
        for run, where, found in _each(figures)
        for label in shown(figures)
    ]
    note = "Each class against the rest. The prediction is the most probable class."
    return Table("By class", note, ["Method", "Cohort", "Class", *_titles(names)], rows)


def per_site(figures: Figures) -> Table:
    names = HEADLINE[:3]
    rows = [
        [run["name"], where, site, *_counts(own), *(with_interval(own[name]) for name in names)]
        for run, where, found in _each(figures)
        for site, own in found["sites"].items()
    ]
    note = (
        "Each site was scored by a model that had not seen it."
        if figures["split"] == "site"
        else "Internal rows come from models that saw other patients of the same site."
    )
    note += " AUC and balanced accuracy are undefined at a site with one class."
    return Table("By site", note, ["Method", "Cohort", "Site", *_titles(names)], rows)


def differences(figures: Figures) -> Table:
    rows = [
        [pair["name"], pair["minus"], where, *(with_interval(pair[where][name], "+") for name in HEADLINE)]
        for pair in figures["differences"]
        for where in (INTERNAL, EXTERNAL)
        if where in pair
    ]
    note = (
        "Both sides are scored on the same resamples of patients. An interval that holds 0 shows no "
        "difference. The intervals are not corrected for the number of comparisons."
    )
    return Table(
        "Paired differences", note, ["Method", "Minus", "Cohort", *map(TITLES.__getitem__, HEADLINE)], rows
    )


def _each(figures: Figures, *, baseline: bool = False) -> Iterator[tuple[Figures, str, Figures]]:
    for run in figures["runs"] + [figures["area_baseline"]] * baseline:
        yield from ((run, where, run[where]) for where in (INTERNAL, EXTERNAL) if where in run)


def _counts(found: Figures) -> list[str]:
    return [str(found["patients"]), unscored_text(found)]


def _titles(names: Sequence[str]) -> list[str]:
    return ["Patients", "Unscored slides", *(TITLES[name] for name in names)]
