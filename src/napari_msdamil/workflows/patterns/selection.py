"""`Selection`: the tissue that a rule would leave out across a cohort, before anything is trained."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_msdamil.core.errors import InputError
from napari_msdamil.evaluation.metrics.summary import main_figure, whom
from napari_msdamil.methods.patterns.discriminant import Discriminant, grown
from napari_msdamil.methods.patterns.rule import Rule
from napari_msdamil.workflows.patterns.index import Example, Index

SHOWN = 12
MARGIN = 1.2
"""A rule reaches this many times as far from the mean as any patch that it leaves out of the cohort."""


@dataclass(frozen=True, eq=False)
class Selection:
    """A `reach` of 0 leaves out half of the chosen tissue, and one of 1 also half of all other tissue."""

    index: Index
    boundary: Discriminant
    scores: np.ndarray
    reach: float

    @classmethod
    def of(cls, index: Index, rows: np.ndarray) -> "Selection":
        """Return the tissue that is like these patches."""
        fitted = np.union1d(index.sample, rows[:: 1 + len(rows) // len(index.sample)])
        if (chosen := np.isin(fitted, rows)).all():
            raise InputError("This is all of the cohort's tissue, so nothing would be left.")
        boundary = grown(index.coordinates[fitted], chosen)
        return cls(index, boundary, index.coordinates @ boundary.direction, boundary.reach)

    def with_reach(self, reach: float) -> "Selection":
        """Return a wider or a narrower one."""
        if not 0 <= reach <= 1:
            raise InputError(f"reach must lie between 0 and 1, not {reach}.")
        return replace(self, reach=reach)

    @cached_property
    def rule(self) -> Rule:
        index = self.index
        boundary = self.boundary
        own, threshold = index.space.in_features(boundary.direction, boundary.threshold(self.reach))
        figures = index.model.held_out
        before = f"{main_figure(figures)} on {whom(figures)}"
        direction, mean, deviation = (
            tuple(each.tolist()) for each in (own, index.space.mean, index.space.deviation)
        )
        radius = MARGIN * float(index.distances[self.left_out].max(initial=0))
        return Rule(direction, mean, deviation, threshold, radius, index.tools.features_key, before)

    @cached_property
    def left_out(self) -> np.ndarray:
        return self.scores > self.boundary.threshold(self.reach)

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of each slide's tissue that is left out."""
        areas = self.index.by_slide(self.index.tissue, self.left_out, 2)
        return areas[:, 1] / areas.sum(axis=1)

    def galleries(self) -> dict[str, list[Example]]:
        """Return what is clearly left out, and what lies just on either side of the boundary."""
        inside = np.flatnonzero(self.left_out)
        outside = np.flatnonzero(~self.left_out)
        ranked = {
            "Clearly left out": (inside, self.scores[inside]),
            "Only just left out": (inside, -self.scores[inside]),
            "Only just kept": (outside, self.scores[outside]),
        }
        return {
            title: [*map(self.index.example, self.index.best(*each, SHOWN))] for title, each in ranked.items()
        }

    def summary(self) -> str:
        index = self.index
        share = index.tissue[self.left_out].sum() / index.tissue.sum()
        patients = len(set(index.patients[self.shares > 0]))
        text = (
            f"Left out: {np.count_nonzero(self.left_out):,} patches, which is {share:.1%} of the tissue, in "
            f"{patients} of {index.patients.max() + 1} patients. Coarser patches that show any of it go too."
        )
        if emptied := np.count_nonzero(self.shares == 1):
            text += f" Slides with nothing left, which get no score: at least {emptied}."
        return text
