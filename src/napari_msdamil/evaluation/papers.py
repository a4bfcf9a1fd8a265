"""Tables in the layouts of the two papers."""

from napari_msdamil.evaluation.study import EXTERNAL, INTERNAL, magnification
from napari_msdamil.evaluation.summary import TITLES, shown
from napari_msdamil.evaluation.tables import OF_A_CLASS, Figures, Table


def folds(figures: Figures) -> Table:
    """Return the layout of MS-DA-MIL's Table 1, with the other metrics to its right."""
    names = ("accuracy", *OF_A_CLASS, "balanced_accuracy", "auc", "average_precision")
    several = len({run["encoder"] for run in figures["runs"]}) > 1
    rows = []
    for run in figures["runs"]:
        spread = run[INTERNAL]["over_folds"]
        for label in shown(figures):
            values = spread | {name: spread["per_class"][label][name] for name in OF_A_CLASS}
            method = f"{run['method']}, {run['encoder']}" if several else run["method"]
            cells = [_with_error(values[name]) for name in names]
            rows.append(
                [method, magnification(run["scales"]), *([] if figures["positive"] else [label]), *cells]
            )
    header = [
        "Method",
        "Magnification",
        *([] if figures["positive"] else ["Class"]),
        *(TITLES[n] for n in names),
    ]
    note = f"The layout of Table 1 of Hashimoto et al. (2020). {_positive_note(figures)}"
    return Table(f"Mean ± standard error over {figures['folds']} folds", note, header, rows)


def ecdedl(figures: Figures) -> list[Table]:
    """Return the layouts of ECDEDL's Tables 2 and 3, if direct and ts-ensemble met an external cohort."""
    runs = {
        (run["method"], run["encoder"], tuple(run["scales"])): run
        for run in figures["runs"] + figures["unions"]
    }
    columns = {
        encoder if len({key[2] for key in runs}) == 1 else f"{encoder}, {magnification(scales)}": (
            *(run[INTERNAL], run[EXTERNAL], runs["ts-ensemble", encoder, scales][EXTERNAL]),
        )
        for (method, encoder, scales), run in runs.items()
        if method == "direct" and EXTERNAL in run and ("ts-ensemble", encoder, scales) in runs
    }
    repeated = figures["repeats"] > 1
    source = (
        f"the {figures['repeats']} repeats, which leave out the luck of the patients"
        if repeated
        else "patients"
    )
    tables = []
    for number, names in ((2, ("auc", "average_precision")), (3, (*OF_A_CLASS, "accuracy"))):
        rows = [
            [
                title,
                encoder,
                *(_percent(each["over_repeats"] if repeated else each, name, label) for each in found),
            ]
            for name in names
            for title, label in _metric_rows(figures, name)
            for encoder, found in columns.items()
        ]
        note = (
            f"The layout of Table {number} of Yang et al., in percent, with 95% intervals over "
            f"{source}. Internal and External are direct; ECDEDL-External is ts-ensemble. "
            f"{_positive_note(figures)}"
        )
        header = ["Metric", "Architecture", "Internal (CI)", "External (CI)", "ECDEDL-External (CI)"]
        tables.append(
            Table(f"Direct and TS-Ensemble: {', '.join(TITLES[n] for n in names)}", note, header, rows)
        )
    return tables


def _metric_rows(figures: Figures, name: str) -> list[tuple[str, str | None]]:
    if name in OF_A_CLASS and not figures["positive"]:
        return [(f"{TITLES[name]} of {label}", label) for label in figures["classes"]]
    return [(TITLES[name], None)]


def _percent(found: Figures, name: str, label: str | None) -> str:
    figure = (found["per_class"][label] if label else found)[name]
    return "{:.2f} ({:.2f} to {:.2f})".format(*(100 * x for x in figure.values())) if figure else "undefined"


def _with_error(figure: Figures | None) -> str:
    return "{mean:.3f} ± {standard_error:.3f}".format(**figure) if figure else "undefined"


def _positive_note(figures: Figures) -> str:
    return f"The positive class is {figures['positive']}." if figures["positive"] else ""
