"""A plot as plain data, which a model keeps and the window and the report draw."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter


@dataclass(frozen=True)
class Line:
    """`colour` is an index into the palette. A line without a name is left out of the legend.

    `patients` has the number behind each point: those at risk, for steps, and those that a dot stands for.
    The `x` of bars are their edges, and so are one more than the `y`.
    """

    x: list[float]
    y: list[float]
    style: Literal["line", "steps", "dots", "bins", "ticks", "guide", "bars"]
    name: str = ""
    colour: int = 0
    patients: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Chart:
    """It has `lines`, or else `counts` with a row and a column for each of `classes`.

    `ticks` name the places 0, 1, … along x, or the columns of `counts` where those are not the `classes`.
    """

    title: str
    x: str
    y: str
    lines: list[Line] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    counts: list[list[float]] = field(default_factory=list)
    ticks: list[str] = field(default_factory=list)


def read_charts(stored: Any) -> list[Chart]:
    """Return charts from their JSON, or raise ValueError."""
    return TypeAdapter(list[Chart]).validate_python(stored)
