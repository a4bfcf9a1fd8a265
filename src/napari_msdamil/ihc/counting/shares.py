"""`Count`: the positive share and the H-score in each region, from the fields that were counted so far."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from scipy import stats

from napari_msdamil.core.maps import Box, Map
from napari_msdamil.core.progress import Interim
from napari_msdamil.ihc.agreement.bootstrap import Statistic
from napari_msdamil.ihc.counting.fields import NUCLEAR, Fields, field_numbers

REGIONS = {
    "all": "All tissue",
    "tumor": "Tumor",
    "stroma": "Stroma",
    "attended": "Most attended",
    "rest": "The rest",
    "drawn": "Case's regions",
    "lasso": "Drawn here",
    "hottest": "Hottest mm²",
}
"""Each region's title, by the name that its columns start with."""
MODERATE, STRONG = 0.4, 0.6
"""The optical densities from which a positive nucleus is 2+ and 3+."""
FEWEST_FIELDS = 5
HOT_SIDE, HOT_STEP = 1000, 50
"""In µm: the side of the hottest square, and the steps in which it is moved."""
LEAST_FILLING = 0.5
"""The hottest square holds at least this share of the fullest one's tissue, or an edge would always win."""


@dataclass(frozen=True)
class Share:
    """Of `counted` nuclei or points, `percent` are positive. Only nuclei have an `h_score`."""

    counted: int
    percent: Statistic
    h_score: Statistic


@dataclass(frozen=True, eq=False)
class Count(Interim):
    """`objects` come from the share `done` of the fields. `on_he` has their (y, x) in the H&E's µm.

    `regions` are boolean maps of the H&E.
    """

    fields: Fields
    objects: np.ndarray
    on_he: np.ndarray
    done: float
    threshold: float
    regions: Mapping[str, Map] = field(default_factory=dict)

    def __str__(self) -> str:
        percent = self._share(np.ones(len(self.objects), bool)).percent
        return f"Positive, in %: {percent:.1f}, with {self.done:.0%} of the section counted"

    @cached_property
    def shares(self) -> dict[str, Share]:
        """By region, in the order of `REGIONS`."""
        inside = {name: region.at(*self.on_he.T) for name, region in self.regions.items()}
        inside["all"] = np.ones(len(self.objects), bool)
        if box := self.hottest:
            yx = self.objects[:, :2]
            inside["hottest"] = np.asarray(((yx >= box[:2]) & (yx < box[2:])).all(axis=1))
        return {name: self._share(inside[name]) for name in REGIONS if name in inside}

    @cached_property
    def hottest(self) -> Box | None:
        """The square millimetre with the highest positive share, in the IHC's µm, once all is counted."""
        if self.done < 1 or not self.grades.any():
            return None
        bins = (self.objects[:, :2] // HOT_STEP).astype(int)
        first = bins.min(axis=0)
        side = HOT_SIDE // HOT_STEP
        shape = np.maximum(bins.max(axis=0) - first + 1, side)
        flat = np.ravel_multi_index(tuple((bins - first).T), shape)

        counted, positive = (np.bincount(flat, each, shape.prod()) for each in (None, self.grades > 0))

        def in_squares(values: np.ndarray) -> np.ndarray:
            sums = cv2.integral(values.reshape(shape).astype(float))
            return sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]

        filling = in_squares(counted > 0)
        shares = in_squares(positive) / in_squares(counted).clip(1)
        shares[filling < LEAST_FILLING * filling.max()] = -1
        top, left = ((first + np.unravel_index(shares.argmax(), shares.shape)) * HOT_STEP).tolist()
        return top, left, top + HOT_SIDE, left + HOT_SIDE

    @cached_property
    def grades(self) -> np.ndarray:
        """0 for each negative object, and 1 to 3 for a positive one."""
        dab = self.objects[:, 3]
        return (dab >= self.threshold) * (np.uint8(1) + (dab >= MODERATE) + (dab >= STRONG))

    @cached_property
    def _fields(self) -> np.ndarray:
        return np.unique(field_numbers(self.objects[:, :2]), return_inverse=True)[1]

    def _share(self, inside: np.ndarray) -> Share:
        grades = self.grades[inside]
        fields = self._fields[inside]
        percent = clustered_mean(grades > 0, fields, 100, complete=self.done == 1)
        if self.fields.kind != NUCLEAR:
            return Share(len(grades), percent, Statistic())
        return Share(len(grades), percent, clustered_mean(grades / 3, fields, 300, complete=self.done == 1))


def clustered_mean(values: np.ndarray, fields: np.ndarray, most: float, *, complete: bool) -> Statistic:
    """Return `most` times the mean of values from 0 to 1, with Wilson's 95% interval.

    Neighbours stain alike, so the interval takes the effective sample size that the differences between
    fields imply (Korn and Graubard, Survey Methodology 1998). A few fields cannot tell that: if they are
    the `complete` region each value counts as independent, and otherwise there is no interval.
    """
    if not (size := float(len(values))):
        return Statistic()
    mean = float(values.mean())
    sizes = np.bincount(fields)
    used = int(np.count_nonzero(sizes))
    z = stats.norm.ppf(0.975)
    if used >= FEWEST_FIELDS:
        variance = ((np.bincount(fields, values) - mean * sizes) ** 2).sum() / size**2 * used / (used - 1)
        if variance > 0:
            size = min(size, mean * (1 - mean) / variance * (z / stats.t.ppf(0.975, used - 1)) ** 2)
        if not complete and mean in (0, 1):  # the next field may be all the other way
            size = used
    elif not complete:
        return Statistic(most * mean)
    middle = (mean + z**2 / (2 * size)) / (1 + z**2 / size)
    half = z * math.sqrt(mean * (1 - mean) / size + (z / (2 * size)) ** 2) / (1 + z**2 / size)
    return Statistic(most * mean, most * max(middle - half, 0), most * min(middle + half, 1))
