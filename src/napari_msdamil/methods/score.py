"""`Score`: an answer for one slide, with its maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from napari_msdamil.cohort.names import find_class
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import Map
from napari_msdamil.methods.contributions import Contributions, contributions
from napari_msdamil.methods.fine import fine_map
from napari_msdamil.methods.outputs import Outputs, known_values, mean_maps
from napari_msdamil.methods.pooling.base import combine, logsumexp
from napari_msdamil.methods.tasks import Classification, Task


@dataclass(eq=False, kw_only=True, repr=False)
class Score:
    """The answer of a model, or of one of its members.

    `attention` has a map of logits for each scale in µm/px, and `weights` each patch's weight in the
    answer. Unless the method `attends`, it has the evidence for the predicted class instead.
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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_short!r})"

    @property
    def in_short(self) -> str:
        """The answer in a few words."""
        return " ".join(self.task.wording.headline(self.scores).split()) if self.probabilities else "no score"

    @property
    def scores(self) -> np.ndarray:
        """The classes' probabilities, or the one predicted number or risk."""
        return self.task.scores(np.array(list(self.probabilities.values())))

    @property
    def prediction(self) -> str | float | None:
        """The class, the number or the risk group."""
        return self.task.endpoint.prediction(self.scores) if self.probabilities else None

    @property
    def answer(self) -> np.ndarray:
        """The row that metrics take: the probabilities, and then the cut-off."""
        return self.task.answer(list(self.probabilities.values()))

    @property
    def main_output(self) -> str:
        """What the evidence is for, unless another is asked for: the predicted class, or a high number."""
        return self.task.wording.main_output(self.scores) if self.probabilities else ""

    @property
    def heat_output(self) -> str:
        """The output whose evidence stands in `attention`, unless the method attends."""
        return self.main_output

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
        """Each patch's whole weight in the answer. Without `outputs`, it is the softmax of the attention."""
        if members := self.all_outputs:
            all_members = sum(each.weight for each in members)
            return self._added(
                [[each.weight / all_members * own for own in each.weights()] for each in members]
            )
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

    @cached_property
    def why_no_contributions(self) -> str | None:
        members = self.all_outputs
        if not members:
            return (
                "it has no scores of patches, being from an early version or from features without positions"
            )
        if not all(each.scores() for each in members):
            return f"its pooling, {members[0].pooling}, is no sum over patches"
        own = combine([each.probabilities() for each in members], [each.weight for each in members])
        if not np.allclose(own, list(self.probabilities.values()), atol=1e-4):
            return "its maps come from other networks than its answer"
        return None

    def contribution(self, name: str | None = None) -> dict[float, Map]:
        """Return maps of each patch's share of the log-odds for a class: by default the predicted one.

        With the `baseline` they sum to log(p / (1 - p)). Patches that overlap spread theirs over their cells.
        """
        added = self._added(self._contributions(name).patches)
        return {scale: replace(each, values=each.values / each.span**2) for scale, each in added.items()}

    def baseline(self, name: str | None = None) -> float:
        """Return the part of the log-odds for a class that comes from no patch. With two classes it is 0."""
        return self._contributions(name).baseline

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

    def _contributions(self, name: str | None) -> Contributions:
        if reason := self.why_no_contributions:
            raise InputError(f"This result has no contributions, since {reason}.")
        return contributions(self.all_outputs, self._index(name))

    def _added(self, members: Sequence[Sequence[np.ndarray]]) -> dict[float, Map]:
        """Return maps of the sum of values that each member has for its own patches."""
        maps = {}
        for at, grid in enumerate(self.all_outputs[0].grids):
            cells = np.concatenate([each.grids[at].cells for each in self.all_outputs])
            maps[grid.scale] = replace(grid, cells=cells).add_up(
                np.concatenate([each[at] for each in members])
            )
        return maps

    def _index(self, name: str | None) -> int:
        classes = list(self.probabilities)
        return classes.index(find_class(name or self.main_output, classes))
