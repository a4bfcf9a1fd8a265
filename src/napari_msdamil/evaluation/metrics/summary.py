"""The figures of one set of held-out answers, and those figures in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.sites import site_groups
from napari_msdamil.core.wording import aligned
from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.evaluation.endpoints.classes import shown_classes
from napari_msdamil.evaluation.metrics.intervals import Bootstrap
from napari_msdamil.evaluation.metrics.patients import scored
from napari_msdamil.evaluation.metrics.table import HEADLINE, TITLES, Figure

Figures = Mapping[str, Any]
MOST_CLASSES_SHOWN = 8


def held_out(
    endpoint: Endpoint,
    cases: Sequence[Case],
    answers: np.ndarray,
    seed: int,
    *,
    crossed: bool = False,
    new_sites: bool | None = None,
) -> dict[str, Any]:
    """Return metrics with 95% intervals and the counts behind them, ready for JSON and free of IDs.

    `answers` is (slides, n), or (repeats, slides, n) for the mean over repeats. They are `crossed` if they
    come from a cross-validation. `new_sites` says whether the networks had not seen these patients' sites, if
    that is known.
    """
    patients = endpoint.patients(cases, answers)
    known = [
        pair for pair in zip(cases, scored(answers), strict=True) if endpoint.target(pair[0]) is not None
    ]
    unscored = [case for case, has_score in known if not has_score]
    bootstrap = Bootstrap(endpoint, patients, seed, crossed=crossed, new_sites=bool(new_sites))
    shown = [case for case, has_score in known if has_score]
    return {
        "task": endpoint.name,
        "patients": patients.count,
        "slides": len(known) - len(unscored),
        "corrected": sum(case.corrected for case in cases),
        **({} if new_sites is None else _hospitals(shown, new_sites, bootstrap.of_sites)),
        **endpoint.arranged(bootstrap.intervals()),
        **endpoint.details(patients, unscored),
        **endpoint.tests(patients, crossed=crossed),
    }


def _hospitals(cases: Sequence[Case], new_sites: bool, of_sites: bool) -> dict[str, Any]:
    siteless = {patient_key(case) for case, site in zip(cases, site_groups(cases), strict=True) if not site}
    return {
        "new_sites": new_sites,
        "site_count": len({case.site for case in cases} - {None, ""}),
        "without_site": len(siteless),
        "resampled": "sites" if of_sites else "patients",
    }


def whom(figures: Figures) -> str:
    """Return the patients that the figures are about, and whether their hospitals were seen."""
    patients = f"{figures['patients']} held-out patients"
    if "new_sites" not in figures:
        return patients
    if not figures["new_sites"]:
        return f"{patients} of the training hospitals"
    return f"{patients} of {figures['site_count']} unseen hospital{'s' * (figures['site_count'] != 1)}"


def headline_metrics(figures: Figures) -> list[str]:
    """Return the names of the metrics that say most about these figures, the main one first."""
    return [name for name in HEADLINE if name in figures]


def main_figure(figures: Figures) -> str:
    """Return the main metric with its interval, such as "AUC 0.950 (0.910 to 0.980)"."""
    name = headline_metrics(figures)[0]
    return f"{TITLES[name]} {with_interval(figures[name])}"


def heading(figures: Figures) -> str:
    counts = figures.get("patients_per_class") or figures["patients_per_group"]
    among = f" ({', '.join(f'{name}: {count}' for name, count in counts.items())})" if counts else ""
    over = " over hospitals" * (figures.get("resampled") == "sites")
    return f"On {whom(figures)}{among}, with 95% intervals{over}:"


def summary_rows(figures: Figures) -> list[tuple[str, str]]:
    """Return the small table that training ends with: each metric's title, and its figure."""
    rows = [(TITLES[name], with_interval(figures[name])) for name in headline_metrics(figures)]
    if left_out := figures.get("left_out_sites"):
        main = headline_metrics(left_out)[0]
        rows.insert(1, (f"{TITLES[main]} at unseen hospitals", with_interval(left_out[main])))
    for label in shown(figures)[:MOST_CLASSES_SHOWN]:
        own = figures["per_class"][label]
        rows.append((f"Sensitivity for {label}", with_interval(own["recall"])))
        if "specificity" in own:
            rows.append((f"Specificity for {label}", with_interval(own["specificity"])))
        if figures["positive"]:
            rows += [(TITLES[name], with_interval(own[name])) for name in ("precision", "f1")]
    if "hazard_ratio" in figures:
        rows.append(("Hazard ratio, high against low risk", with_interval(figures["hazard_ratio"])))
    if figures.get("log_rank_p") is not None:
        rows.append(("Log-rank test of the risk groups", p_text(figures["log_rank_p"])))
    return rows


def caveats(figures: Figures) -> list[str]:
    notes = []
    if figures.get("patient_rule") == "any":
        notes.append(f"A patient counts as {figures['positive']} if any of their slides does.")
    if any(figures["unscored"].values()):
        notes.append(f"Slides without a score ({unscored_text(figures)}) are left out.")
    if figures.get("new_sites") and figures["without_site"]:
        notes.append(f"Patients without a site count as one more hospital: {figures['without_site']}.")
    if figures["corrected"]:
        notes.append(corrected_text(figures["corrected"]))
    return notes


def describe(figures: Figures) -> str:
    """Return `held_out`'s figures as plain text."""
    rows = summary_rows(figures)
    width = max((len(title) for title, _ in rows), default=0)
    lines = (
        [f"{title:>{width}} {text}" for title, text in rows]
        + aligned(confusion_rows(figures))
        + caveats(figures)
    )
    return "\n  ".join([heading(figures), *lines])


def corrected_text(count: int) -> str:
    were = "1 label was" if count == 1 else f"{count} labels were"
    return f"{were} corrected in review, after seeing predictions, so these figures may be too high."


def shown(figures: Figures) -> list[str]:
    """Return the classes whose own figures and curves are shown."""
    return shown_classes(figures.get("classes", []), figures.get("positive"))


def with_interval(figure: Figure, sign: str = "") -> str:
    if figure is None:
        return "undefined"
    return f"{figure['value']:{sign}.3f} ({figure['low']:{sign}.3f} to {figure['high']:{sign}.3f})"


def p_text(p: float) -> str:
    return f"p = {p:.2g}" if p >= 1e-4 else "p < 0.0001"


def unscored_text(figures: Figures) -> str:
    return ", ".join(f"{name}: {count}" for name, count in figures["unscored"].items() if count) or "0"


def confusion_rows(figures: Figures) -> list[list[str]]:
    if "confusion" not in figures or len(classes := figures["classes"]) > MOST_CLASSES_SHOWN:
        return []
    counts = zip(classes, figures["confusion"], strict=True)
    rows = [[f"Labelled {label}", *(f"{round(count, 1):g}" for count in row)] for label, row in counts]
    return [["Predicted as", *classes], *rows]
