"""Whether a slide is like those that a model was trained on, and if not, in what."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from napari_msdamil.methods.heads.former import signed_sqrt
from napari_msdamil.methods.networks.seeding import seeded

Signature = dict[str, np.ndarray]
"""Rows of numbers for each aspect of a slide: some patches' features, its stain and its amount of tissue."""
RANK = 32
PARTS = 3
MOST_ROWS = 4096
TISSUE_FACTOR = 1.65
"""Tissue is unfamiliar at this many times the usual distance, which even a few slides tell well."""
STAIN_DEVIATIONS = 3.0
AMOUNT_FACTOR = 4.0
"""A slide may have this many times more tissue than the largest in training, or less than the smallest."""


def signature_of(features: np.ndarray, moments: np.ndarray, area: float) -> Signature:
    """`features` are some patches' frozen features, `moments` the tissue's own colour, and `area` in mm²."""
    hue_of_dark = moments[0, 1:] / (moments[0, 0] + 25)
    hue_of_mean = moments[3, 1:] / (260 - moments[3, 0])
    return {
        "patches": features,
        "stain": np.concatenate([hue_of_dark, hue_of_mean])[None],
        "amount": np.log([[area]]),
    }


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A normal distribution with a few main `axes`, and the distance beyond which a slide is unfamiliar.

    `variances` has one entry for each axis, and a last one for every other direction.
    """

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    limit: np.ndarray

    def distance(self, rows: np.ndarray) -> float:
        """Return the mean log of the rows' Mahalanobis distances."""
        along = (rows - self.mean) @ self.axes.T
        rest = np.square(rows - self.mean - along @ self.axes).sum(axis=-1)
        squares = (along**2 / self.variances[:-1]).sum(axis=-1) + rest / self.variances[-1]
        return float(np.log(squares + 1e-9).mean() / 2)

    def excludes(self, rows: np.ndarray) -> bool:
        return bool(self.distance(rows) > self.limit[0])


def fit_gaussians(signatures: Sequence[Signature], patients: Sequence[str]) -> dict[str, Gaussian]:
    """Set each limit from the distances of patients that were left out of the fit."""
    parts = np.unique(patients, return_inverse=True)[1] % PARTS
    if not parts.any():
        return {}
    gaussians = {"amount": _range(np.concatenate([each["amount"] for each in signatures]))}
    for aspect, limit in (("patches", _tissue_limit), ("stain", _stain_limit)):
        slides = [each[aspect] for each in signatures]
        apart = []
        for part in set(parts):
            others = _fitted([slides[i] for i in np.flatnonzero(parts != part)])
            apart += [others.distance(slides[i]) for i in np.flatnonzero(parts == part)]
        gaussians[aspect] = _fitted(slides, limit(apart))
    return gaussians


def differences(gaussians: dict[str, Gaussian], signature: Signature) -> list[str]:
    """Say how a slide is unlike the training slides. Its signature may also have `attended` patches."""
    unlike = {
        name for name in gaussians.keys() & signature.keys() if gaussians[name].excludes(signature[name])
    }
    words = []
    if "patches" in unlike or (
        "tissue" in gaussians and gaussians["tissue"].excludes(_format1_mean(signature))
    ):
        words.append("the tissue is unlike that of the training slides")
    elif (
        "patches" in gaussians
        and "attended" in signature
        and gaussians["patches"].excludes(signature["attended"])
    ):
        words.append("it rests on tissue unlike that of the training slides")
    if "stain" in unlike:
        words.append("the stain is unlike that of the training slides")
    if "amount" in unlike:
        more = "more" if signature["amount"].item() > gaussians["amount"].mean.item() else "less"
        words.append(f"there is far {more} tissue than on any training slide")
    return words


def _tissue_limit(distances: Sequence[float]) -> float:
    middle, high = np.percentile(distances, [50, 98])
    return float(max(middle + np.log(TISSUE_FACTOR), high))


def _stain_limit(distances: Sequence[float]) -> float:
    middle, high = np.percentile(distances, [50, 84])
    return float(middle + STAIN_DEVIATIONS * max(high - middle, 0.02) * (1 + 4 / len(distances)))


def _format1_mean(signature: Signature) -> np.ndarray:
    return signed_sqrt(torch.from_numpy(signature["patches"])).float().mean(dim=0).numpy()


def _range(logs: np.ndarray) -> Gaussian:
    limit = np.log(np.ptp(logs) / 2 + np.log(AMOUNT_FACTOR))
    return Gaussian(np.array([logs.min() + logs.max()]) / 2, np.empty((0, 1)), np.ones(1), np.array([limit]))


def _fitted(slides: Sequence[np.ndarray], limit: float = np.inf) -> Gaussian:
    """With at most a quarter as many axes as slides, no slide's own vector can be read back."""
    each_slide = max(1, MOST_ROWS // len(slides))
    rows = np.concatenate([each[:: -(-len(each) // each_slide)] for each in slides], dtype=np.float64)
    mean = rows.mean(axis=0)
    rows -= mean
    rank = min(RANK, len(slides) // 4, len(mean) - 1)
    with seeded():
        _, singular, axes = torch.svd_lowrank(torch.from_numpy(rows), min(rank + 10, *rows.shape), niter=3)
    variances = singular[:rank].numpy() ** 2 / len(rows)
    rest = max(np.square(rows).sum() / len(rows) - variances.sum(), 0) / (len(mean) - rank)
    return Gaussian(mean, axes.T[:rank].numpy(), np.append(variances, rest) + 1e-9, np.array([limit]))
