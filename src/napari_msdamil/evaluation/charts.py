"""A plot as plain data, which a model keeps and the window and the report draw."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Line:
    """`colour` is an index into the palette. A line without a name is left out of the legend."""

    x: list[float]
    y: list[float]
    style: Literal["line", "steps", "dots", "ticks", "guide"]
    name: str = ""
    colour: int = 0


@dataclass(frozen=True)
class Chart:
    """It has `lines`, or else `counts` with a row and a column for each of `classes`."""

    title: str
    x: str
    y: str
    lines: list[Line] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    counts: list[list[float]] = field(default_factory=list)
