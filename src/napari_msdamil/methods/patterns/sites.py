"""Whether a pattern follows the site more than the label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Explained:
    """How much of the differences between patients the `label` explains, and the `site` beyond the label."""

    label: float
    site: float
    follows_site: bool


def explained(shares: np.ndarray, labels: Sequence[str], sites: Sequence[str]) -> list[Explained]:
    """Return a nested analysis of variance of the ranks in each column of (patients, patterns).

    The figures are adjusted R², so many small sites earn nothing by their number. A site that sent one class
    only gets no credit for that class's tissue.
    """
    from scipy.stats import f, rankdata

    ranks = rankdata(shares, axis=0)
    total, total_freedom = _residuals(ranks, [""] * len(ranks))
    by_label, label_freedom = _residuals(ranks, labels)
    by_site, site_freedom = _residuals(ranks, [*map(repr, zip(labels, sites, strict=True))])
    added = label_freedom - site_freedom
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = total / total_freedom
        label = np.nan_to_num(1 - by_label / label_freedom / variance).clip(0)
        site = np.nan_to_num((by_label / label_freedom - by_site / site_freedom) / variance).clip(0)
        p = f.sf((by_label - by_site) / added / (by_site / site_freedom), added, site_freedom)
    marked = (site > label) & (p < SIGNIFICANCE)
    return [Explained(*each) for each in zip(label.tolist(), site.tolist(), marked.tolist(), strict=True)]


def _residuals(values: np.ndarray, groups: Sequence[str]) -> tuple[np.ndarray, int]:
    """Return each column's sum of squares within the groups, and its degrees of freedom."""
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, group, values)
    return ((values - (sums / counts[:, None])[group]) ** 2).sum(axis=0), len(values) - len(counts)
