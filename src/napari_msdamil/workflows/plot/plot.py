"""`plot`: the plot and the test that fit two columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from napari_msdamil.cohort.names import folded
from napari_msdamil.cohort.values import DIFFERS, number
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, refuse_existing, write_file
from napari_msdamil.core.progress import Progress
from napari_msdamil.core.wording import counted
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.evaluation.metrics.summary import p_text, with_interval
from napari_msdamil.evaluation.metrics.survival import martingale_residuals
from napari_msdamil.evaluation.metrics.table import Figure
from napari_msdamil.evaluation.plots import findings, lines
from napari_msdamil.evaluation.plots.findings import Finding
from napari_msdamil.evaluation.report.drawing import picture
from napari_msdamil.storage.masks import TAUGHT_AS
from napari_msdamil.storage.results.tables import write_table
from napari_msdamil.storage.study import existing_study
from napari_msdamil.storage.table.column import AREAS, PATTERNS, Column
from napari_msdamil.storage.table.table import Table
from napari_msdamil.workflows.plot.patients import PlotPatients, learnt_by, model_of, sample_of, task_of

PICTURES = (".svg", ".pdf", ".png")
SHEETS = (".csv", ".tsv", ".xlsx")
SIZE = (5.5, 4.2)
MOST_GROUPS = 12
FEWEST = 10
"""With fewer patients, or fewer events, the tests' approximations do not hold."""
KEPT_BY_A_CUT = 2 / np.pi
"""The share of a score's variance that is left when it is cut into groups."""
CROSSED = "The answers come from a cross-validation, and the test and the interval allow for that."


@dataclass(frozen=True, eq=False)
class Plot:
    """`points` has a row for each patient who is shown. `p` is None where `notes` say why there is no test.

    `effects` has each effect's `value`, and the `low` and `high` ends of its 95% interval, by its title.
    """

    chart: Chart
    points: pd.DataFrame
    test: str
    p: float | None
    effects: dict[str, Figure]
    notes: list[str]

    def __repr__(self) -> str:
        return self.summary()

    def _repr_png_(self) -> bytes:
        return picture([self.chart], "png", SIZE, 100)

    def summary(self) -> str:
        effects = [f"{title}: {with_interval(figure)}" for title, figure in self.effects.items()]
        return "\n".join([self.chart.title, *effects, *self.notes])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the picture as SVG, PDF or PNG, or its points as CSV, TSV or XLSX."""
        if (suffix := Path(path).suffix.lower()) not in PICTURES + SHEETS:
            raise InputError(f"{path}: a plot's name must end in one of {', '.join(PICTURES + SHEETS)}.")
        refuse_existing(path, overwrite=overwrite)
        if suffix in SHEETS:
            return write_table(self.points, path)
        write_file(path, picture([self.chart], suffix[1:], SIZE, 300))


@dataclass(frozen=True, eq=False)
class Variable:
    """A number for each patient or, where there are `groups`, the index of theirs."""

    name: str
    values: np.ndarray
    groups: list[str]

    @property
    def design(self) -> np.ndarray:
        """The columns that its test compares."""
        return np.eye(len(self.groups))[self.values] if self.groups else rankdata(self.values)[:, None]


def plot(
    study: PathLike,
    x: str,
    y: str | None = None,
    *,
    event: str | None = None,
    progress: Progress | None = None,
) -> Plot:
    """Return the plot and the test that fit two columns of `study.table()`. Each patient counts once.

    Args:
        study: A study, or its folder.
        x: The name of a column. Alone, it gives a histogram.
        y: The name of another.
        event: The column that says whether the time `y` ended in the event, for Kaplan-Meier curves.
            It is found if one of the study's models predicts that survival.
        progress: Is told how far the work is, and can cancel it.
    """
    table = existing_study(study).full_table(progress)
    return plot_of(table, x, y, event or event_of(table, y))


def event_of(table: Table, time: str | None) -> str | None:
    """Return the column of events that a survival model has for this time."""
    for task in filter(None, (task_of(table, model) for model in table.answers)):
        if task.name == "survival" and time in _names_of(table, task.column):
            return task.event_column if task.event_column in table.columns else "event"
    return None


def plot_of(table: Table, x: str, y: str | None, event: str | None) -> Plot:
    for name in filter(None, (x, y, event)):
        if name not in table.columns:
            raise InputError(f"The table has no column {name}. It has: {', '.join(table.columns)}.")
    if x == y or (event and not y):
        raise InputError("Choose two different columns.")
    names = [x] if event or not y else [x, y]
    names.sort(key=lambda name: table.columns[name].is_measurement)
    if wrong := {"slide", "patient"} & set(names):
        raise InputError(f"The column {min(wrong)} only names the rows. Choose another.")
    sample = sample_of(table, names, (y, event) if y and event else None)
    if not sample.table.rows:
        raise InputError(" ".join(["No patient is left to plot.", *sample.notes]))
    variables = [_variable(name, sample.table.columns[name]) for name in names]
    points = sample.table.frame[["patient", *names]]
    if y and sample.outcomes is not None:
        points = points.assign(**{y: sample.outcomes[:, 0], "event": sample.outcomes[:, 1].astype(int)})
        variables = [_halves(variables[0], table.columns[x].title)]
    chart = _chart(variables, sample.outcomes, y or "")
    why_not = _why_no_test(table, variables, sample.outcomes, y) if y else ""
    finding = Finding("", None, {})
    if y and not why_not:
        finding = _finding(variables, sample.outcomes, _inflation(sample, variables))
        why_not = "No test, since a combination of the groups is too rare." * (finding.p is None)
    title = counted(len(points), "patient")
    if sample.outcomes is not None:
        title += f", {counted(int(sample.outcomes[:, 1].sum()), 'event')}"
    if finding.p is not None:
        title += f". {finding.test} {p_text(finding.p)}"
    notes = [why_not or CROSSED * bool(sample.crossed and y), *sample.notes]
    return Plot(
        replace(chart, title=title), points, finding.test, finding.p, finding.effects, [*filter(None, notes)]
    )


def _variable(name: str, column: Column) -> Variable:
    if column.is_measurement:
        return Variable(name, column.values.to_numpy(float), [])
    texts = [str(each).partition(DIFFERS)[0] for each in column.values]
    spellings = {folded(text): text for text in sorted(set(texts), reverse=True)}
    if len(spellings) > MOST_GROUPS:
        word = next((text for text in texts if number(text) is None), texts[0])
        raise InputError(
            f"{name} has {len(spellings):,} different values, and text such as {word} among them. "
            f"A plot takes numbers, or at most {MOST_GROUPS} groups."
        )
    order = sorted(spellings, key=lambda key: (not key.startswith("low"), number(key) or 0, key))
    return Variable(
        name, np.array([order.index(folded(text)) for text in texts]), [*map(spellings.__getitem__, order)]
    )


def _halves(variable: Variable, title: str) -> Variable:
    """A number is cut at its median, since the cut that looks best would give a false p."""
    if variable.groups:
        return variable
    median = np.median(variable.values)
    is_above = variable.values > median
    groups = [f"{title} {sign} {median:.3g}" for sign in "≤>"][: 1 + int(is_above.any())]
    return Variable(variable.name, is_above.astype(int), groups)


def _chart(variables: Sequence[Variable], outcomes: np.ndarray | None, time: str) -> Chart:
    x, y = variables[0], variables[-1]
    members = [x.values == group for group in range(len(x.groups))]
    ticks = [f"{name}\nn = {own.sum():,}" for name, own in zip(x.groups, members, strict=True)]
    if outcomes is not None:
        curves = [lines.survival_curve(outcomes[own], x.groups[at], at) for at, own in enumerate(members)]
        return Chart(
            "", f"{time}, by {x.name}", "Share without the event", [each for pair in curves for each in pair]
        )
    if x is y:
        bars = [Line([at - 0.4, at + 0.4], [own.sum()], "bars", colour=at) for at, own in enumerate(members)]
        return Chart("", x.name, "Patients", bars or [lines.histogram(x.values)], ticks=ticks)
    if y.groups:
        return Chart("", x.name, y.name, classes=y.groups, counts=_counts(x, y).tolist(), ticks=ticks)
    boxes = [line for at, own in enumerate(members) for line in lines.points_and_quartiles(y.values[own], at)]
    return Chart(
        "", x.name, y.name, boxes or [Line(x.values.tolist(), y.values.tolist(), "dots")], ticks=ticks
    )


def _finding(variables: Sequence[Variable], outcomes: np.ndarray | None, inflation: float) -> Finding:
    x, y = variables[0], variables[-1]
    if outcomes is not None:
        return findings.compare_survival(x.values, x.groups, outcomes, inflation)
    if y.groups:
        return findings.compare_counts(_counts(x, y), y.groups, x.groups, inflation)
    if x.groups:
        return findings.compare_groups(x.values, x.groups, y.values, inflation)
    return findings.correlate(x.values, y.values, inflation)


def _counts(x: Variable, y: Variable) -> np.ndarray:
    return (y.design.T @ x.design).astype(int)


def _inflation(sample: PlotPatients, variables: Sequence[Variable]) -> float:
    """In a cross-validation, a chance likeness of two patients counts twice, once in the answer of each.

    That doubles a statistic's variance against the model's own label, and leaves it alone against a column
    that is unrelated to the label. Between the two, it grows by the variance that column and label share.
    """
    designs = [each.design for each in variables]
    if sample.outcomes is not None:
        designs.append(martingale_residuals(*sample.outcomes.T)[:, None])
    freedom = np.prod([max(1, each.shape[1] - 1) for each in designs])
    added = [0.0]
    for own, other in zip(variables, reversed(designs), strict=False):
        if (model := model_of(sample.table, own.name)) and model in sample.crossed:
            task = task_of(sample.table, model)
            title = sample.table.columns[own.name].title
            outputs = [at for at, name in enumerate(task.outputs if task else ()) if title == f"p_{name}"]
            learnt = learnt_by(sample.table, model)[:, outputs or slice(None)]
            added.append(findings.shared_variance(learnt, other) * (KEPT_BY_A_CUT if own.groups else 1))
    return float(1 + max(added) / freedom)


def _why_no_test(table: Table, variables: Sequence[Variable], outcomes: np.ndarray | None, y: str) -> str:
    names = {y, *(each.name for each in variables)}
    for column in map(table.columns.__getitem__, names):
        task = task_of(table, column.source) if column.group == PATTERNS else None
        if column.group == PATTERNS and names & _names_of(table, task.column if task else None):
            return "No test, since the patterns were found and ranked by a model that learnt this column."
        if column.group == AREAS and any(_taught_the_segmenter(table, name) for name in names):
            return "No test, since the segmenter learnt from these patients' labels."
    if same := [each.name for each in variables if not np.ptp(each.values)]:
        return f"No test, since {same[0]} does not part these patients."
    if (len(variables[0].values) if outcomes is None else outcomes[:, 1].sum()) < FEWEST:
        return f"No test, since it needs {FEWEST} {'patients' if outcomes is None else 'events'}."
    return ""


def _taught_the_segmenter(table: Table, name: str) -> bool:
    """It is the label, or has groups that tell the slides that taught "no tumor" from the other teachers."""
    if "taught" not in table.columns or table.columns[name].is_measurement:
        return False
    teachers = table.frame[table.frame["taught"].isin(TAUGHT_AS) & table.frame[name].notna()]
    kinds = teachers["taught"]
    tells_apart = kinds.nunique() > 1 and kinds.groupby(teachers[name]).nunique().max() == 1
    return bool(tells_apart) or name in _names_of(table, None)


def _names_of(table: Table, header: str | None) -> set[str]:
    """Return the names of a column of labels, by default the present one, which is also called label."""
    present = {case.roles.get("label", "") for row in table.rows for case in row}
    return present | {"label"} if header is None or header in present else {header}
