"""A result's most attended regions, for the gallery and for exports."""

from dataclasses import dataclass

from napari_msdamil.slides.spots import Spot, top_spots
from napari_msdamil.storage.result import Result
from napari_msdamil.storage.wording import compartment_at, percent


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
        return " · ".join(filter(None, (f"#{self.rank}", weight, self.compartment)))


def hot_spots(result: Result, count: int) -> list[HotSpot]:
    """Without attention, these are the regions that speak most for the predicted class."""
    weights, evidence = result.weights if result.attends else {}, result.evidence()

    def described(rank: int, spot: Spot) -> HotSpot:
        share, odds = (float(of[spot.scale].at(*spot.centre)) if of else None for of in (weights, evidence))
        return HotSpot(rank, spot, share, odds, compartment_at(result, spot.centre))

    return [described(*each) for each in enumerate(top_spots(result.attention, count), 1)]
