"""The tables of a finished model on new patients: its figures, its calibration and what it adds."""

from collections.abc import Mapping

from napari_msdamil.core.wording import percent
from napari_msdamil.evaluation.experiment import AREA, EXTERNAL, INTERNAL
from napari_msdamil.evaluation.metrics.summary import (
    Figures,
    p_text,
    shown,
    summary_rows,
    unscored_text,
    whom,
    with_interval,
)
from napari_msdamil.evaluation.metrics.table import TITLES
from napari_msdamil.evaluation.report.tables import ReportTable

SLOPE = "A slope of 1 is right. Below 1 the answers are too extreme, and above 1 too cautious."
CALIBRATION = {
    "classification": (
        "The model's probabilities assume that the classes are equally common, so the mean prediction is too "
        "high for a rare class. The Brier score is the mean squared error of the probability: 0 is perfect."
    ),
    "regression": "The slope is that of the label on the prediction.",
    "survival": "The slope is that of a Cox regression on the risk. The model predicts no survival times.",
}


def main_tables(figures: Figures) -> list[ReportTable]:
    """Return a validation's."""
    tables = [side_by_side(figures), calibration(figures), *added_value(figures["runs"][0][EXTERNAL])]
    return [table for table in tables if table.rows]


def side_by_side(figures: Figures) -> ReportTable:
    run = figures["runs"][0]
    new = run[EXTERNAL]
    own = figures["validation"]["own_cohort"]
    cohorts = {"External cohort": new, f"{own}, held out": run[INTERNAL]}
    note = f"With 95% intervals. The external figures are those of {_whom(new)}"
    if run[INTERNAL]:
        note += f", and the {own.lower()}'s those of {whom(run[INTERNAL])}"
    note += "."
    if baseline := figures["area_baseline"]:
        cohorts[f"{AREA}, external"] = baseline[EXTERNAL] | {"log_rank_p": None}
        note += f" {AREA} is cross-validated within the external cohort."
    return beside_each_other("The model on new patients", note, cohorts)


def beside_each_other(title: str, note: str, cohorts: Mapping[str, Figures]) -> ReportTable:
    """Return a column for each cohort that has figures."""
    columns = {name: cells_of(cohort) for name, cohort in cohorts.items() if cohort}
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows = [[name, *(cells.get(name, "") for cells in columns.values())] for name in names]
    return ReportTable(title, note, ["", *columns], rows)


def cells_of(cohort: Figures) -> dict[str, str]:
    """Return the counts and the main figures by their titles."""
    groups = cohort.get("patients_per_class") or cohort["patients_per_group"]
    cells = {"Patients": str(cohort["patients"])} | {
        f"Patients: {name}": str(n) for name, n in groups.items()
    }
    return cells | {"Slides without a score": unscored_text(cohort)} | dict(summary_rows(cohort))


def calibration(figures: Figures) -> ReportTable:
    has_classes = bool(shown(figures))
    several = len(figures["runs"]) > 1
    rows = []
    for run in figures["runs"]:
        for each in run.get(EXTERNAL, {}).get("calibration", ()):
            means = [each[name] for name in ("predicted", "observed") if name in each]
            cells = [with_interval(each["slope"]), *map(percent if has_classes else "{:.4g}".format, means)]
            if has_classes:
                cells.append(with_interval(run[EXTERNAL]["per_class"][each["of"]]["brier"]))
            rows.append([run["name"]] * several + [each["of"], *cells])
    header = ["Method"] * several + ["", "Slope", "Mean prediction", "Observed", TITLES["brier"]]
    note = f"{SLOPE} {CALIBRATION[figures['task']]}" + " These are of the first repeat." * (
        figures["repeats"] > 1
    )
    return ReportTable(
        "Calibration on external patients", note, header[: max(map(len, rows), default=0)], rows
    )


def added_value(cohort: Figures) -> list[ReportTable]:
    """Return, for each class or for the one number, the answer and then the regression behind it."""
    if not (added := cohort.get("added_value")):
        return []
    columns = ", ".join(added["columns"])
    counts = f"{added['patients']} patients"
    counts += f"; left out for a missing value: {added['incomplete']}" * bool(added["incomplete"])
    counts += f"; left out for having several labels: {added['several_labels']}" * bool(
        added["several_labels"]
    )
    tables = []
    for test in added["tests"] or [{"of": "", "why_not": "too few patients have all the columns"}]:
        about = f", for {test['of']}" * (len(added["tests"]) > 1)
        title = f"Does the model add to {columns}{about}?"
        rows = [["Answer", verdict(test)], ["Rests on", counts]]
        if "why_not" in test:
            tables.append(ReportTable(title, "", ["", ""], rows))
            continue
        metric = TITLES[test["metric"]]
        rows += [
            [f"{metric} of the columns alone", with_interval(test["clinical"])],
            [f"{metric} of the model alone", with_interval(test["model"])],
            [f"{metric} of both", with_interval(test["both"])],
            ["Both, less the columns alone", with_interval(test["gain"], "+")],
        ]
        note = (
            f"A {test['regression']} on the columns is compared with one that adds the model's score, by the "
            f"{test['test']}. A number counts as a straight line. Both regressions are fitted to these "
            f"patients, so their {metric} is a little high. Go by the test."
        )
        terms = [[name, with_interval(figure)] for name, figure in test["terms"].items()]
        caption = "Each is adjusted for the others. One that separates the patients completely is undefined."
        tables += [
            ReportTable(title, note, ["", ""], rows),
            ReportTable(f"The {test['regression']} on both{about}", caption, ["", test["effect"]], terms),
        ]
    return tables


def verdict(test: Figures) -> str:
    if "why_not" in test:
        return f"It cannot be tested: {test['why_not']}."
    p = p_text(test["p"])
    if test["p"] >= 0.05:
        return f"These patients do not show that it does, {p}."
    return f"Yes, {p}." if test["agrees"] else f"No. Given the columns, its score points the wrong way, {p}."


def _whom(cohort: Figures) -> str:
    over = ", with intervals over hospitals" * (cohort.get("resampled") == "sites")
    return whom(cohort).replace("held-out ", "new ") + over
