"""`Score`: an answer for one slide, with its maps."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from napari_msdamil.cohort.names import find_class
from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import Outputs, known_values, mean_maps
from napari_msdamil.methods.pooling.base import logsumexp


@dataclass(eq=False, kw_only=True)
class Score:
    """The answer of a model, or of one of its members.

    `attention` has a map of raw logits for each scale in µm/px; one softmax over all of them gives the
    weights. Unless the method `attends`, it has the evidence for the predicted class instead.
    A member's score has its `outputs`.
    """

    probabilities: dict[str, float] = field(default_factory=dict)
    attention: dict[float, Map] = field(default_factory=dict)
    attends: bool = True
    outputs: Outputs | None = None

    @property
    def prediction(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def shares(self) -> dict[float, float]:
        """Each scale's share of the attention."""
        weights = self.weights.items()
        return {scale: float(np.nansum(each.values, dtype=float)) / each.span**2 for scale, each in weights}

    @property
    def main_scale(self) -> float:
        """The most attended scale or, without attention, the finest; 0 if there are no maps."""
        shares = self.shares if self.attends else {}
        return max(sorted(self.attention), key=lambda scale: shares.get(scale, 0), default=0.0)

    @property
    def weights(self) -> dict[float, Map]:
        """Each patch's share of the attention."""
        spread = {
            scale: replace(each, values=each.values - 2 * math.log(each.span))
            for scale, each in self.attention.items()
        }
        if not (known := known_values(spread)).size:
            return {}
        total = logsumexp(known)
        return {
            scale: replace(each, values=np.exp(each.values - total)) for scale, each in self.attention.items()
        }

    @property
    def all_outputs(self) -> list[Outputs]:
        return [self.outputs] if self.outputs else []

    def evidence(self, name: str | None = None) -> dict[float, Map]:
        """Return, for each scale, each patch's log-odds for a class: by default the predicted one."""
        if not self.all_outputs:
            return {}
        classes = list(self.probabilities)
        index = classes.index(find_class(name or self.prediction or "", classes))
        return mean_maps([each.evidence(index) for each in self.all_outputs], of_attention=False)
