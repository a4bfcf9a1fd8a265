"""`View`: which of a result's maps is meant."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import known_values
from napari_msdamil.methods.score import Score
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.results.result import Result

ATTENTION, CONTRIBUTION, EVIDENCE = "attention", "contribution", "evidence"
MASK, NOTHING = "tumor/stroma", "nothing"
_MAPS: WeakKeyDictionary[Score, dict[tuple[str, str, bool], dict[float, Map]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class View:
    """`name` is the class of evidence or contributions; `member` is "" for the model as a whole."""

    kind: str = ATTENTION
    name: str = ""
    scale: float = 0.0
    member: str = ""

    @property
    def role(self) -> str:
        """What its layer is called."""
        return self._worded(f" {self.scale:g} µm/px")

    @property
    def title(self) -> str:
        """What its legend says."""
        if self.kind in (MASK, NOTHING):
            return "Tumor and stroma" if self.kind == MASK else "H&E"
        text = self._worded(f" at {magnification(self.scale or 1)} ({self.scale:g} µm/px)")
        return text[0].upper() + text[1:]

    def is_in(self, result: Result) -> bool:
        known = View(self.kind, self.name) in kinds_of(result)
        return known and self.scale in result.attention and self.member in ("", *result.members)

    def score(self, result: Result) -> Score:
        return result.members[self.member] if self.member else result

    def maps(self, result: Result, *, fine: bool) -> dict[float, Map]:
        """Return the values at every scale. They are worked out once."""
        score = self.score(result)
        known = _MAPS.setdefault(score, {})
        if (key := (self.kind, self.name, fine)) not in known:
            if self.kind == CONTRIBUTION:
                known[key] = score.contribution(self.name)
            elif self.kind == ATTENTION or not score.all_outputs:
                known[key] = _levelled_attention(score) if fine else _heat(score)
            else:
                known[key] = (score.fine_evidence if fine else score.evidence)(self.name)
        return known[key]

    def _worded(self, scale: str) -> str:
        name = f" for {self.name}" * bool(self.name)
        return self.kind + name + scale * bool(self.scale) + f" ({self.member})" * bool(self.member)


def _heat(score: Score) -> dict[float, Map]:
    """Return the log of each patch's whole weight, or else the one map that a score without outputs has."""
    if not score.all_outputs:
        return score.attention
    return {scale: replace(each, values=np.log(each.values + 1e-30)) for scale, each in score.weights.items()}


def _levelled_attention(score: Score) -> dict[float, Map]:
    """Return the fine attention, with no scale's peak above that of its patches.

    A square can stand far above its mixed patch, so a scale with little attention could outshine the rest.
    """
    levelled = {}
    patches = _heat(score)
    for scale, fine in score.fine_attention().items():
        peak, limit = (known_values({scale: each}).max(initial=-1e9) for each in (fine, patches[scale]))
        levelled[scale] = replace(fine, values=fine.values - max(peak - limit, 0))
    return levelled


def kinds_of(result: Score) -> list[View]:
    """Return the kinds of heatmap that a result has, its own first."""
    if not result.attention:
        return []
    if not result.all_outputs:
        return [View() if result.attends else View(EVIDENCE, result.heat_output)]
    own = View() if result.attends else View(EVIDENCE, result.task.wording.mapped_output)
    kinds = [EVIDENCE] if result.why_no_contributions else [CONTRIBUTION, EVIDENCE]
    return list(dict.fromkeys([own, *(View(kind, name) for kind in kinds for name in result.probabilities)]))


def views_of(result: Score, kind: View | None = None) -> list[View]:
    """Return a kind of heatmap at each scale, by default the result's own."""
    return [replace(kind or kinds_of(result)[0], scale=scale) for scale in sorted(result.attention)]


def main_kinds(result: Result, name: str = "") -> list[View]:
    """Return attention, and the contributions and evidence for a class, as far as there are any."""
    kinds = kinds_of(result)
    name = name or mapped_name(result)
    return [each for each in (View(), View(CONTRIBUTION, name), View(EVIDENCE, name)) if each in kinds]


def mapped_name(result: Score) -> str:
    """Return the class that maps are for unless another is chosen. It is the same on every slide."""
    return result.task.wording.mapped_output if result.all_outputs else result.heat_output
