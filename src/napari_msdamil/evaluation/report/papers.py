"""Tables in the layouts of the two papers."""

from napari_msdamil.evaluation.experiment import EXTERNAL, INTERNAL, magnifications
from napari_msdamil.evaluation.metrics.summary import Figures, headline_metrics, shown
from napari_msdamil.evaluation.metrics.table import TITLES
from napari_msdamil.evaluation.report.tables import ReportTable

OF_A_CLASS = ("precision", "recall", "f1")
ECDEDL_TABLES = {2: ("auc", "average_precision"), 3: (*OF_A_CLASS, "accuracy")}


def folds(figures: Figures) -> ReportTable:
    """Return the layout of MS-DA-MIL's Table 1, with the other metrics to its right."""
    names = headline_metrics(figures["runs"][0][INTERNAL])
    if shown(figures):
        names = ["accuracy", *OF_A_CLASS, "balanced_accuracy", "auc", "average_precision"]
    several = len({run["encoder"] for run in figures["runs"]}) > 1
    lead = slice(3 if shown(figures) and not figures["positive"] else 2)
    rows = []
    for run in figures["runs"] if figures["folds"] > 1 else ():
        over_folds = run[INTERNAL]["over_folds"]
        method = f"{run['method']}, {run['encoder']}" if several else run["method"]
        for label in shown(figures) or [""]:
            values = over_folds | {name: over_folds["per_class"][label][name] for name in OF_A_CLASS if label}
            cells = [_with_error(values[name]) for name in names]
            rows.append([method, magnifications(run["scales"]), label][lead] + cells)
    header = ["Method", "Magnification", "Class"][lead] + [TITLES[name] for name in names]
    note = f"The layout of Table 1 of Hashimoto et al. (2020). {_positive_note(figures)}"
    return ReportTable(f"Mean ± standard error over {figures['folds']} folds", note, header, rows)


def ecdedl(figures: Figures) -> list[ReportTable]:
    """Return the layouts of ECDEDL's Tables 2 and 3, if direct and ts-ensemble met an external cohort."""
    columns = _architectures(figures) if shown(figures) else {}
    header = ["Metric", "Architecture", "Internal (CI)", "External (CI)", "ECDEDL-External (CI)"]
    tables = []
    for number, names in ECDEDL_TABLES.items() if columns else ():
        rows = [
            [title, architecture, *(_percent(each, name, label) for each in three)]
            for name in names
            for title, label in _metric_rows(figures, name)
            for architecture, three in columns.items()
        ]
        note = (
            f"The layout of Table {number} of Yang et al., in percent, with 95% intervals over patients. "
            f"Internal and External are direct; ECDEDL-External is ts-ensemble. {_positive_note(figures)}"
        )
        title = f"Direct and TS-Ensemble: {', '.join(TITLES[name] for name in names)}"
        tables.append(ReportTable(title, note, header, rows))
    return tables


def _architectures(figures: Figures) -> dict[str, list[Figures]]:
    """Return the figures of the three columns for each encoder, and for their union."""
    runs = figures["runs"] + figures["unions"]
    direct, ensemble = (
        {(run["encoder"], magnifications(run["scales"])): run for run in runs if run["method"] == method}
        for method in ("direct", "ts-ensemble")
    )
    one_scale = len({scale for _, scale in direct}) == 1
    return {
        key[0] if one_scale else ", ".join(key): [run[INTERNAL], run[EXTERNAL], ensemble[key][EXTERNAL]]
        for key, run in direct.items()
        if EXTERNAL in run and key in ensemble
    }


def _metric_rows(figures: Figures, name: str) -> list[tuple[str, str | None]]:
    if name in OF_A_CLASS and not figures["positive"]:
        return [(f"{TITLES[name]} of {label}", label) for label in figures["classes"]]
    return [(TITLES[name], None)]


def _percent(figures: Figures, name: str, label: str | None) -> str:
    figure = (figures["per_class"][label] if label else figures)[name]
    return "{:.2f} ({:.2f} to {:.2f})".format(*(100 * x for x in figure.values())) if figure else "undefined"


def _with_error(figure: Figures | None) -> str:
    return "{mean:.3f}±{standard_error:.3f}".format(**figure) if figure else "undefined"


def _positive_note(figures: Figures) -> str:
    return f"The positive class is {figures['positive']}." if figures.get("positive") else ""
