"""Logistic, linear and Cox regression by maximum likelihood, with the intervals that scikit-learn lacks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import optimize, special, stats

from napari_msdamil.evaluation.metrics.table import Figure

PENALTY = 1e-8
"""Keeps a coefficient finite where its column separates the outcomes."""
AMPLE_EVENTS = 10
"""For each coefficient."""
MOST_ERROR = 20
"""A log odds or hazard ratio with a larger standard error, for a standard deviation, has no estimate."""

Likelihood = tuple[float, np.ndarray, np.ndarray]
"""The log-likelihood, its gradient and the information matrix."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A coefficient for each column, and half the width of its 95% interval: NaN if it has no estimate."""

    coefficients: np.ndarray
    margins: np.ndarray
    log_likelihood: float

    def figure(self, column: int, *, ratio: bool = False) -> Figure:
        """Return a coefficient or, as an odds or hazard `ratio`, its exponential."""
        if np.isnan(margin := self.margins[column]):
            return None
        values = self.coefficients[column] + np.array([0, -margin, margin])
        values = np.exp(values.clip(max=700)) if ratio else values
        return dict(zip(("value", "low", "high"), values.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """`values` has a row for each patient. `effect` names a coefficient, and `counted` the `events`."""

    regression: ClassVar[str]
    effect: ClassVar[str]
    counted: ClassVar[str]
    is_ratio: ClassVar[bool] = True
    values: np.ndarray

    @property
    @abstractmethod
    def events(self) -> int:
        """The number of patients that limits how many coefficients can be fitted."""

    @abstractmethod
    def _fit(self, x: np.ndarray) -> Fit:
        """The columns are standardised."""

    def fit(self, x: np.ndarray) -> Fit:
        """Regress on `x`, (patients, columns)."""
        deviations = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        fit = self._fit((x - x.mean(axis=0)) / deviations)
        margins = np.where(np.isinf(deviations), np.nan, fit.margins / deviations)
        return Fit(fit.coefficients / deviations, margins, fit.log_likelihood)

    def test(self, smaller: Fit, larger: Fit) -> tuple[float, str]:
        """Return the p-value for the one column that the larger fit adds, and the test's name.

        With few events the likelihood ratio finds too much in noise. It is then scaled by the share of the
        degrees of freedom that is left, which is about Bartlett's correction for a linear regression.
        """
        statistic = 2 * (larger.log_likelihood - smaller.log_likelihood)
        name = "likelihood-ratio test"
        if self.events < AMPLE_EVENTS * len(larger.coefficients):
            statistic *= 1 - (len(larger.coefficients) + 1) / len(self.values)
            name += " with a small-sample correction"
        return float(stats.chi2.sf(statistic, 1)), name


class Binary(Outcome):
    """Whether each patient is of one class."""

    regression = "logistic regression"
    effect = "Odds ratio"
    counted = "patients on the smaller side"

    @property
    def events(self) -> int:
        return int(min(self.values.sum(), (~self.values).sum()))

    def _fit(self, x: np.ndarray) -> Fit:
        design = np.column_stack([x, np.ones(len(x))])

        def likelihood(beta: np.ndarray) -> Likelihood:
            odds = design @ beta
            p = special.expit(odds)
            value = self.values @ odds - np.logaddexp(0, odds).sum()
            return value, (self.values - p) @ design, design.T * (p * (1 - p)) @ design

        fit = _maximised(likelihood, design.shape[1])
        return Fit(fit.coefficients[:-1], fit.margins[:-1], fit.log_likelihood)


class Times(Outcome):
    """Each patient's (time, event). Equal times follow Efron's rule."""

    regression = "Cox regression"
    effect = "Hazard ratio"
    counted = "events"

    @property
    def events(self) -> int:
        return int(self.values[:, 1].sum())

    def _fit(self, x: np.ndarray) -> Fit:
        times, tie = np.unique(self.values[:, 0], return_inverse=True)
        event = self.values[:, 1] > 0
        when = np.sort(tie[event])
        gone = (np.arange(len(when)) - np.searchsorted(when, when)) / np.bincount(when)[when]

        def at_risk(values: np.ndarray) -> np.ndarray:
            """Return, for each event, the sum over those at risk."""
            leaving, failing = np.zeros((2, len(times), values.shape[1]))
            np.add.at(leaving, tie, values)
            np.add.at(failing, tie[event], values[event])
            return np.cumsum(leaving[::-1], axis=0)[::-1][when] - gone[:, None] * failing[when]

        def likelihood(beta: np.ndarray) -> Likelihood:
            risk = x @ beta
            risk = (risk - risk.max()).clip(-300)
            hazard = np.exp(risk)
            total = at_risk(hazard[:, None])[:, 0]
            means = at_risk(hazard[:, None] * x) / total[:, None]
            exposure = np.cumsum(np.bincount(when, 1 / total, len(times)))[tie]
            expected = hazard * (exposure - event * np.bincount(when, gone / total, len(times))[tie])
            value = risk[event].sum() - np.log(total).sum()
            return value, (event - expected) @ x, x.T * expected @ x - means.T @ means

        return _maximised(likelihood, x.shape[1])


class Continuous(Outcome):
    """A number for each patient."""

    regression = "linear regression"
    effect = "Change"
    counted = "patients"
    is_ratio = False

    @property
    def events(self) -> int:
        return len(self.values) * bool(np.ptp(self.values))

    def _fit(self, x: np.ndarray) -> Fit:
        centred = self.values - self.values.mean()
        inverse = np.linalg.inv(x.T @ x + PENALTY * np.eye(x.shape[1]))
        beta = inverse @ x.T @ centred
        squares = max(np.square(centred - x @ beta).sum(), 1e-300)
        freedom = max(len(x) - x.shape[1] - 1, 1)
        margins = stats.t.isf(0.025, freedom) * np.sqrt(np.diag(inverse) * squares / freedom)
        return Fit(beta, np.where(np.diag(inverse) > 1e4, np.nan, margins), -len(x) / 2 * np.log(squares))

    def test(self, smaller: Fit, larger: Fit) -> tuple[float, str]:
        count = len(self.values)
        freedom = count - len(larger.coefficients) - 1
        gain = np.expm1(min(2 * (larger.log_likelihood - smaller.log_likelihood) / count, 600))
        return float(stats.f.sf(gain * freedom, 1, freedom)), "F-test"


def _maximised(likelihood: Callable[[np.ndarray], Likelihood], count: int) -> Fit:
    def cost(beta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = likelihood(beta)
        return PENALTY * beta @ beta / 2 - value, PENALTY * beta - gradient

    def information(beta: np.ndarray) -> np.ndarray:
        return likelihood(beta)[2] + PENALTY * np.eye(count)

    best = optimize.minimize(
        cost, np.zeros(count), jac=True, hess=information, method="trust-exact", options={"gtol": 1e-6}
    )
    errors = np.sqrt(np.abs(np.diag(np.linalg.inv(information(best.x)))))
    return Fit(best.x, np.where(errors < MOST_ERROR, stats.norm.isf(0.025) * errors, np.nan), -best.fun)
