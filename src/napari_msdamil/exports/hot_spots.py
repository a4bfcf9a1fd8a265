"""The patches that moved a result's answer most, for and against, for the gallery and for exports."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import MASK_NAMES
from napari_msdamil.exports.wording import percent
from napari_msdamil.methods.outputs import known_values
from napari_msdamil.slides.spots import Spot, by_patch, magnification, top_spots
from napari_msdamil.storage.results.result import Result


@dataclass(frozen=True)
class HotSpot:
    """`attention` is the patch's weight. `evidence` and `contribution` are for the predicted class."""

    rank: int
    place: Spot
    attention: float | None
    evidence: float | None
    contribution: float | None
    figure: str
    compartment: str

    @property
    def caption(self) -> str:
        parts = f"#{self.rank}", magnification(self.place.scale), self.figure, self.compartment
        return " · ".join(filter(None, parts))


def hot_spots(result: Result, count: int) -> list[HotSpot]:
    """A result without contributions gives the highest patches of its own map."""
    contributions = {} if result.why_no_contributions else _by_patch(result.contribution(), are_spread=True)
    weights = _by_patch(result.weights) if result.attends else {}
    maps = weights, _by_patch(result.evidence()), contributions

    def described(rank: int, spot: Spot) -> HotSpot:
        share, odds, moved = (float(each[spot.scale].at(*spot.centre)) if each else None for each in maps)
        if moved is not None:
            figure = side_text(result, moved)
        else:
            figure = f"{spot.value:+.1f}" if share is None else percent(share)
        (name,) = compartments(result.mask, [spot.centre], spot.side) if result.mask else [""]
        return HotSpot(rank, spot, share, odds, moved, figure, name)

    spots = (
        _for_and_against(result, count)
        if contributions
        else top_spots(_encoded(result, result.attention), count)
    )
    return [described(*each) for each in enumerate(spots, 1)]


def side_text(result: Result, contribution: float) -> str:
    """Return a contribution to the predicted class in words, such as "0.42 for carcinoma"."""
    size = np.format_float_positional(abs(contribution), 2, fractional=False, trim="-")
    others = [name for name in result.probabilities if name != result.main_output]
    if contribution >= 0:
        return f"{size} for {result.main_output}"
    return f"{size} for {others[0]}" if len(others) == 1 else f"{size} against {result.main_output}"


def sum_text(result: Result) -> str:
    """Return what all patches contribute to each side, or why that is not known."""
    if reason := result.why_no_contributions:
        return f"This result has no contributions, since {reason}."
    values = known_values(result.contribution())
    sides = [total for total in (values[values > 0].sum(), values[values < 0].sum()) if total]
    return f"In all, {' and '.join(side_text(result, total) for total in sides) or 0}."


def _by_patch(maps: dict[float, Map], *, are_spread: bool = False) -> dict[float, Map]:
    means = {scale: by_patch(each) for scale, each in maps.items()}
    return {
        scale: replace(each, values=each.values * each.span ** (2 * are_spread))
        for scale, each in means.items()
    }


def _encoded(result: Result, maps: dict[float, Map]) -> dict[float, Map]:
    """Leave out the patches of a quick answer that the model never saw."""
    for outputs in filter(lambda each: each.encoded, result.all_outputs):
        unseen = outputs.painted([~each for each in outputs.encoded])
        maps = {
            scale: replace(each, values=np.where(unseen[scale].values == 1, np.nan, each.values))
            for scale, each in maps.items()
        }
    return maps


def _for_and_against(result: Result, count: int) -> list[Spot]:
    """Return the largest of each sign, the largest first. Each sign gets places by its share of the total.

    So many small contributions are shown beside a few large ones that they outweigh.
    """
    contributions = result.contribution()
    values = known_values(contributions)
    sides = []
    for sign in (1, -1):
        own = {
            scale: replace(each, values=sign * each.values * each.span**2)
            for scale, each in _encoded(result, contributions).items()
        }
        sides.append([spot for spot in top_spots(own, count) if spot.value > 0])
    favouring, opposing = sides
    places = round(count * values.clip(0).sum() / (np.abs(values).sum() or 1))
    places = min(max(places, count - len(opposing)), len(favouring))
    return sorted(favouring[:places] + opposing[: count - places], key=lambda spot: -spot.value)


def compartments(mask: Map, centres: ArrayLike, side: float) -> list[str]:
    """Name the commonest tissue, at 64 points, in each square around (y, x) µm; "" where all is glass."""
    steps = (np.arange(8) - 3.5) * side / 8
    y, x = np.transpose(centres)[..., None, None]
    samples = mask.at(y + steps[:, None], x + steps)
    counts = [np.zeros(len(samples)), *((samples == value).sum(axis=(1, 2)) for value in MASK_NAMES)]
    return np.array(["", *MASK_NAMES.values()])[np.argmax(counts, axis=0)].tolist()
