"""A result's most attended regions, for the gallery and for exports."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import MASK_NAMES
from napari_msdamil.exports.wording import percent
from napari_msdamil.slides.spots import Spot, by_patch, magnification, top_spots
from napari_msdamil.storage.results.result import Result

LEAST_TISSUE = 0.5


@dataclass(frozen=True)
class HotSpot:
    """`attention` is the patch's share of the slide's, and `evidence` is for the predicted class."""

    rank: int
    place: Spot
    attention: float | None
    evidence: float | None
    compartment: str

    @property
    def caption(self) -> str:
        weight = percent(self.attention) if self.attention is not None else f"{self.place.value:+.1f}"
        return " · ".join(
            filter(None, (f"#{self.rank}", magnification(self.place.scale), weight, self.compartment))
        )


def hot_spots(result: Result, count: int) -> list[HotSpot]:
    """Without attention, these are the regions that speak most for the predicted class."""
    weights = {scale: _share_by_patch(each) for scale, each in result.weights.items() if result.attends}
    evidence = {scale: by_patch(each) for scale, each in result.evidence().items()}

    def described(rank: int, spot: Spot) -> HotSpot:
        share, odds = (float(of[spot.scale].at(*spot.centre)) if of else None for of in (weights, evidence))
        (name,) = compartments(result.mask, [spot.centre], spot.side) if result.mask else [""]
        return HotSpot(rank, spot, share, odds, name)

    return [described(*each) for each in enumerate(top_spots(_on_tissue(result), count), 1)]


def _share_by_patch(weights: Map) -> Map:
    """Where patches overlap this is a geometric mean, so that it falls with the rank as the logits do."""
    logs = by_patch(replace(weights, values=np.log(np.maximum(weights.values, 1e-30))))
    return replace(logs, values=np.exp(logs.values))


def _on_tissue(result: Result) -> dict[float, Map]:
    """Leave out patches that are mostly glass or, if all are, those with much less tissue than the best."""
    if (tissue := result.detected_tissue or result.tissue) is None:
        return result.attention
    shares = {scale: tissue.resample(each, average=True).values for scale, each in result.attention.items()}
    least = min(LEAST_TISSUE, 0.8 * max(each.max() for each in shares.values()))
    return {
        scale: replace(each, values=np.where(shares[scale] >= least, each.values, np.nan))
        for scale, each in result.attention.items()
    }


def compartments(mask: Map, centres: ArrayLike, side: float) -> list[str]:
    """Name the commonest tissue, at 64 points, in each square around (y, x) µm; "" where all is glass."""
    steps = (np.arange(8) - 3.5) * side / 8
    y, x = np.transpose(centres)[..., None, None]
    samples = mask.at(y + steps[:, None], x + steps)
    counts = [np.zeros(len(samples)), *((samples == value).sum(axis=(1, 2)) for value in MASK_NAMES)]
    return np.array(["", *MASK_NAMES.values()])[np.argmax(counts, axis=0)].tolist()
