"""`Rule`: tissue that a model ignores. Imports neither NumPy nor torch."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.untrusted import read_json, reporting_damage


@dataclass(frozen=True)
class Rule:
    """A patch at the finest scale is ignored if its features · `direction` exceed the `threshold`.

    It must also lie within `radius` of the cohort's `mean`, in the cohort's `deviation`s, since a boundary
    says nothing of tissue that is unlike all that it was fitted to.
    `features` is the `features_key` of those that it fits. `before` is the held-out figure of the model in
    which the tissue was found. It holds no patch: each vector sums up many.
    """

    direction: tuple[float, ...] = field(repr=False)
    mean: tuple[float, ...] = field(repr=False)
    deviation: tuple[float, ...] = field(repr=False)
    threshold: float
    radius: float
    features: str
    before: str = ""

    @property
    def numbers(self) -> tuple[float, ...]:
        """All that decides which patches are ignored."""
        return *self.direction, *self.mean, *self.deviation, self.threshold, self.radius

    @classmethod
    def of(cls, recorded: Mapping[str, Any]) -> "Rule":
        direction, mean, deviation = (
            tuple(map(float, recorded[name])) for name in ("direction", "mean", "deviation")
        )
        limits = float(recorded["threshold"]), float(recorded["radius"])
        rule = cls(direction, mean, deviation, *limits, str(recorded["features"]), str(recorded["before"]))
        if not (
            len(direction) == len(mean) == len(deviation)
            and math.isfinite(sum(rule.numbers))
            and min(deviation) > 0
        ):
            raise ValueError("a rule's numbers are missing or out of range")
        return rule


def parse_rules(given: Any) -> tuple[Rule, ...]:
    """Accept rules, whatever has a `rule`, and the files of rules. In one text, ";" parts the files."""
    if hasattr(given, "rule"):
        given = [given]
    elif isinstance(given, str):
        given = [given] if Path(given).exists() else filter(None, map(str.strip, given.split(";")))
    return tuple(dict.fromkeys(map(_rule, given if isinstance(given, Iterable) else [given])))


def _rule(given: Any) -> Rule:
    if isinstance(given, str | os.PathLike):
        if not Path(given).is_file():
            raise InputError(f"{given}: there is no such file. `msdamil patterns` writes the rules.")
        with reporting_damage(given, "rule"):
            return Rule.of(read_json(Path(given)))
    if not isinstance(rule := getattr(given, "rule", given), Rule):
        raise InputError(f"ignore must be patterns, rules or their files, not {given!r:.80}.")
    return rule


def ignoring_note(rules: Iterable[Rule]) -> str:
    """Say how rules bear on a model's figures."""
    before = [rule.before for rule in rules]
    return (
        f"Tissue is ignored by {len(before)} rule{'s' * (len(before) != 1)}, chosen with the cohort in view, "
        "so confirm these figures on new patients." + f" Before: {before[-1]}." * bool(before[-1])
    )
