"""What predicts the label without looking at the tissue."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key

SIGNIFICANCE, LEAD = 0.05, 0.25
"""Site or area must predict the label significantly, and go this share of the way from chance to perfect."""
ALONE = "alone predicts the label"
BY_SITE = " Check it on a site that it has not seen (msdamil evaluate --by-site, or --external)."


def site_warning(cases: Sequence[Case], advice: str = BY_SITE) -> str | None:
    """Return a warning if a patient's site alone predicts their label. A blank counts as a site."""
    from scipy.stats import contingency

    entries = {(patient_key(case), case.site or "", case.label) for case in cases if case.label}
    if not entries:
        return None
    _, sites, labels = zip(*entries, strict=True)
    counts = contingency.crosstab(sites, labels).count
    if min(counts.shape) < 2:
        return None
    chance = 1 / counts.shape[1]
    balanced_accuracy = (counts / counts.sum(axis=0)).max(axis=1).sum() * chance
    p = contingency.chi2_contingency(counts, correction=False).pvalue
    if p > SIGNIFICANCE or balanced_accuracy < chance + LEAD * (1 - chance):
        return None
    return (
        f"Site {ALONE}, with balanced accuracy {balanced_accuracy:.2f} where chance is "
        f"{chance:.2f}. A model can score well here by telling the sites' stains and scanners apart.{advice}"
    )


def area_warning(cases: Sequence[Case], areas: np.ndarray) -> str | None:
    """Return a warning if a patient's tissue area alone tells some class from the others."""
    from scipy.stats import mannwhitneyu

    slides = defaultdict(list)
    for case, area in zip(cases, areas, strict=True):
        slides[patient_key(case), case.label].append(area)
    means = np.array([np.mean(each) for each in slides.values()])
    labels = np.array([label for _, label in slides])
    names = np.unique(labels)
    tests = {name: mannwhitneyu(means[labels == name], means[labels != name]) for name in names}
    name = min(names, key=lambda name: tests[name].pvalue)
    larger = tests[name].statistic / np.sum(labels == name) / np.sum(labels != name)
    auc = max(larger, 1 - larger)
    if tests[name].pvalue * (len(names) - 1) > SIGNIFICANCE or auc < 0.5 + LEAD / 2:
        return None
    return (
        f"Tissue area {ALONE}, with AUC {auc:.2f}: slides of class {name} have "
        f"{'more' if larger > 0.5 else 'less'} tissue. The classes may come from different kinds of "
        "specimen, such as biopsies and resections, and a model can score well by telling those apart."
    )


def area_baseline(cases: Sequence[Case], areas: np.ndarray, new_areas: np.ndarray) -> np.ndarray:
    """Return probabilities of the sorted classes for `new_areas`, by logistic regression on log area.

    An area of NaN is unknown, and gets NaN.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    labels, known, wanted = np.array([case.label for case in cases]), areas > 0, new_areas > 0
    probabilities = np.full((len(new_areas), len(set(labels))), np.nan)
    if wanted.any():
        steps = FunctionTransformer(np.log), StandardScaler(), LogisticRegression(class_weight="balanced")
        model = make_pipeline(*steps).fit(areas[known, None], labels[known])
        probabilities[wanted] = model.predict_proba(new_areas[wanted, None])
    return probabilities
