"""The tests and effects of a plot. Groups are numbered from 0.

`inflation` is how many times larger a statistic's variance is than among independent patients.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special, stats

from napari_msdamil.evaluation.metrics.table import Figure
from napari_msdamil.evaluation.regressions.outcomes import Times

Z = stats.norm.isf(0.025)
LEAST_EXPECTED = 1
"""Below this count in a cell, the chi-squared test does not hold (Campbell's rule)."""


@dataclass(frozen=True)
class Finding:
    """`effects` has each effect with its 95% interval, by title. `p` is None if the test does not hold."""

    test: str
    p: float | None
    effects: dict[str, Figure]


def compare_groups(groups: np.ndarray, names: Sequence[str], values: np.ndarray, inflation: float) -> Finding:
    """Mann and Whitney's test in its normal approximation, which is Kruskal and Wallis's for two groups."""
    samples = [values[groups == group] for group in range(len(names))]
    statistic = stats.kruskal(*samples).statistic
    p = _p(statistic, len(names) - 1, inflation)
    if len(names) > 2:
        share = _share(statistic, len(names) - 1, len(values) - 1, inflation)
        return Finding("Kruskal-Wallis", p, {"Share of the ranks' variance that the groups explain": share})
    sizes = len(samples[0]), len(samples[1])
    auc = stats.mannwhitneyu(*samples, method="asymptotic").statistic / np.prod(sizes)
    higher, lower = names if auc >= 0.5 else reversed(names)
    title = f"Chance that {higher} lies above {lower} (AUC)"
    return Finding("Mann-Whitney", p, {title: _auc(max(auc, 1 - auc), *sizes, inflation)})


def correlate(x: np.ndarray, y: np.ndarray, inflation: float) -> Finding:
    """The interval is Fisher's, with Bonett and Wright's error."""
    rho = float(np.clip(stats.spearmanr(x, y).statistic, -1 + 1e-12, 1 - 1e-12))
    t = rho * np.sqrt((len(x) - 2) / (1 - rho**2) / inflation)
    margin = Z * np.sqrt(inflation * (1 + rho**2 / 2) / (len(x) - 3))
    figure = _figure(rho, *np.tanh(np.arctanh(rho) + np.array([-margin, margin])))
    return Finding("Spearman", float(2 * stats.t.sf(abs(t), len(x) - 2)), {"Spearman's correlation": figure})


def compare_counts(
    counts: np.ndarray, rows: Sequence[str], columns: Sequence[str], inflation: float
) -> Finding:
    """Pearson's test, in the form with n - 1 that suits small tables."""
    test = stats.chi2_contingency(counts, correction=False)
    statistic = test.statistic * (1 - 1 / counts.sum())
    p = _p(statistic, test.dof, inflation) if test.expected_freq.min() >= LEAST_EXPECTED else None
    if counts.shape != (2, 2):
        share = _share(test.statistic, test.dof, counts.sum() * (min(counts.shape) - 1), inflation)
        return Finding("Chi-squared", p, {"Cramér's V": _figure(*np.sqrt(list(share.values())))})
    cells = counts + 0.5 * (counts.min() == 0)
    odds = np.log(cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0])
    margin = Z * np.sqrt(inflation * (1 / cells).sum())
    title = f"Odds ratio of {rows[1]}, in {columns[1]} against {columns[0]}"
    return Finding("Chi-squared", p, {title: _figure(*np.exp([odds, odds - margin, odds + margin]))})


def compare_survival(
    groups: np.ndarray, names: Sequence[str], outcomes: np.ndarray, inflation: float
) -> Finding:
    """`outcomes` has each patient's (time, event). SciPy's log-rank test takes only two groups."""
    members = np.eye(len(names))[groups][:, 1:]
    tie = np.unique(outcomes[:, 0], return_inverse=True)[1]
    leaving = np.zeros((tie.max() + 1, len(names)))
    np.add.at(leaving, (tie, groups), 1)
    at_risk = np.cumsum(leaving[::-1], axis=0)[::-1]
    total = at_risk.sum(axis=1)
    shares = at_risk[:, 1:] / total[:, None]
    events = np.bincount(tie, outcomes[:, 1])
    excess = outcomes[:, 1] @ members - events @ shares
    weights = events * (total - events) / np.maximum(total - 1, 1)
    covariance = np.diag(weights @ shares) - shares.T * weights @ shares
    statistic = excess @ np.linalg.pinv(covariance) @ excess
    fit = Times(outcomes).fit(members)
    effects = {
        f"Hazard ratio of {name} against {names[0]}": (
            None if np.isnan(margin) else _figure(*np.exp([log, log - margin, log + margin]))
        )
        for name, log, margin in zip(names[1:], fit.coefficients, fit.margins * inflation**0.5, strict=True)
    }
    return Finding("Log-rank", _p(statistic, len(names) - 1, inflation), effects)


def shared_variance(one: np.ndarray, other: np.ndarray) -> float:
    """Return R² of two columns, or the sum of the squared canonical correlations of two sets of them."""
    bases = [linalg.orth(each - each.mean(axis=0), rcond=1e-9) for each in (one, other)]
    return float(np.square(bases[0].T @ bases[1]).sum())


def _p(statistic: float, freedom: int, inflation: float) -> float:
    return float(stats.chi2.sf(statistic / inflation, freedom))


def _auc(auc: float, m: int, n: int, inflation: float) -> Figure:
    """Newcombe's score interval, which has a width even where the groups do not overlap."""

    def gap(true: float, side: int) -> float:
        spread = 1 + ((m + n) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return true + side * Z * np.sqrt(inflation * true * (1 - true) * spread / (m * n)) - auc

    low = optimize.brentq(gap, 0, min(auc, 1 - 1e-12), args=(1,))
    return _figure(auc, low, optimize.brentq(gap, auc, 1, args=(-1,)))


def _share(statistic: float, freedom: int, most: float, inflation: float) -> dict[str, float]:
    """Return a chi-squared statistic less what chance gives it, as a share of the `most` that it can be."""
    own = statistic / inflation
    ends = [
        special.chndtrinc(own, freedom, below) if stats.chi2.cdf(own, freedom) > below else 0
        for below in (0.975, 0.025)
    ]
    return _figure(*np.clip(np.array([own - freedom, *ends]) * inflation / most, 0, 1))


def _figure(value: float, low: float, high: float) -> dict[str, float]:
    return {"value": float(value), "low": float(low), "high": float(high)}
