"""`Score`: an answer for one slide, with its maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_msdamil.cohort.names import find_class
from napari_msdamil.core.maps import Map
from napari_msdamil.methods.fine import fine_map
from napari_msdamil.methods.outputs import Outputs, known_values, mean_maps
from napari_msdamil.methods.pooling.base import logsumexp
from napari_msdamil.methods.tasks import Classification, Task


@dataclass(eq=False, kw_only=True)
class Score:
    """The answer of a model, or of one of its members.

    `attention` has a map of raw logits for each scale in µm/px; one softmax over all of them gives the
    weights. Unless the method `attends`, it has the evidence for the predicted class instead.
    A member's score has its `outputs`. The `task` reads the `probabilities`: for regression and survival they
    only stand for a number, which is in `scores`.
    """

    probabilities: dict[str, float] = field(default_factory=dict)
    attention: dict[float, Map] = field(default_factory=dict)
    attends: bool = True
    outputs: Outputs | None = None
    task: Task = field(default_factory=lambda: Classification([]))

    def __post_init__(self) -> None:
        if self.task.outputs != list(self.probabilities):
            self.task = Classification(list(self.probabilities))

    @property
    def scores(self) -> np.ndarray:
        """The classes' probabilities, or the one predicted number or risk."""
        return self.task.scores(np.array(list(self.probabilities.values())))

    @property
    def prediction(self) -> str | float | None:
        """The class, the number or the risk group."""
        return self.task.prediction(self.scores) if self.probabilities else None

    @property
    def answer(self) -> np.ndarray:
        """The row that metrics take: the probabilities, and then the cut-off."""
        return self.task.answer(list(self.probabilities.values()))

    @property
    def main_output(self) -> str:
        """What the evidence is for, unless another is asked for: the predicted class, or a high number."""
        return self.task.main_output(self.scores) if self.probabilities else ""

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

    @property
    def tissue(self) -> Map | None:
        """The tissue that was scored, if it is known."""
        seen = [each.tissue for each in self.all_outputs if each.tissue]
        if len(seen) < 2:
            return next(iter(seen), None)
        return replace(seen[0], values=np.any([each.resample(seen[0]).values for each in seen], axis=0))

    def evidence(self, name: str | None = None) -> dict[float, Map]:
        """Return, for each scale, each patch's log-odds for a class: by default the predicted one."""
        if not self.all_outputs:
            return {}
        index = self._index(name)
        return mean_maps([each.evidence(index) for each in self.all_outputs], of_attention=False)

    def fine_evidence(self, name: str | None = None) -> dict[float, Map]:
        """Return the `evidence` in squares of at most 32 px, with NaN off the tissue."""
        if not self.all_outputs:
            return {}
        index = self._index(name)
        return mean_maps([each.fine_evidence(index) for each in self.all_outputs], of_attention=False)

    def fine_attention(self) -> dict[float, Map]:
        """Return `attention` in squares of at most 32 px, with NaN off the tissue."""
        if not self.all_outputs:
            return {scale: fine_map(each, scale, None) for scale, each in self.attention.items()}
        if not self.attends:
            return self.fine_evidence()
        return mean_maps([each.fine_attention() for each in self.all_outputs], of_attention=True)

    def lacks_detail(self, box: Sequence[float] | None = None) -> int:
        """Return how many patches in a box are only interpolated, though the model could refine them."""
        return sum(len(rows) for each in self.all_outputs for rows in each.without_detail(box))

    def _index(self, name: str | None) -> int:
        classes = list(self.probabilities)
        return classes.index(find_class(name or self.main_output, classes))
