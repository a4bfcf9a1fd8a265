"""The one way in which long work reports and is cancelled."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import TypeVar

from napari_msdamil.core.errors import Cancelled

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    """How far a stage of the work has come."""

    stage: str
    done: float
    total: float
    seconds: float

    @property
    def seconds_left(self) -> float | None:
        return self.seconds * max(self.total - self.done, 0) / self.done if self.done else None


@dataclass(frozen=True)
class Note:
    """Something that the user should read."""

    text: str


class Interim:
    """An event that a later one replaces, so nothing keeps it. Its `str` is a line to show."""


def duration(seconds: float) -> str:
    """Return an estimate in words."""
    units = {"days": 86400, "hours": 3600, "minutes": 60}
    unit, size = next((each for each in units.items() if seconds >= 2 * each[1]), ("seconds", 1))
    return f"{max(seconds / size, 2):.0f} {unit}"


def redraw_pause(seconds: float) -> float:
    """Return how long to wait before showing more, this long after the user last acted.

    Any repaint redraws napari's whole window, which takes a core from the work where there is no GPU.
    """
    return min(0.3 + seconds / 5, 3.0)


class Progress:
    """Passes a workflow's events to a listener, and stops the workflow once `cancel` is called."""

    def __init__(self, listener: Callable[[object], None] = lambda event: None) -> None:
        self._listener = listener
        self._cancelled = threading.Event()
        self._step = Step("", 0.0, 0.0, 0.0)
        self._began = monotonic()

    def cancel(self) -> None:
        """Make the work raise `Cancelled` at its next report. Any thread may call this."""
        self._cancelled.set()

    def emit(self, event: object) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        self._listener(event)

    def start(self, stage: str, total: float) -> None:
        self._step = Step(stage, 0.0, total, 0.0)
        self._began = monotonic()
        self.advance(0)

    def advance(self, amount: float = 1) -> None:
        self._step = replace(self._step, done=self._step.done + amount, seconds=monotonic() - self._began)
        self.emit(self._step)

    def quiet(self) -> "Progress":
        """Return a progress for a small side job: it can be cancelled, but shows no stages."""
        return Progress(lambda event: self.advance(0))

    def stages_only(self, prefix: str = "") -> "Progress":
        """Return a progress that shows stages, each after `prefix`, but no notes or other events."""

        def listen(event: object) -> None:
            if isinstance(event, Step):
                self.emit(replace(event, stage=prefix + event.stage))

        return Progress(listen)

    def parts(self, stage: str, items: Sequence[T]) -> Iterator[tuple[T, "Progress"]]:
        """Run a stage over items. Yields each with a progress whose own stages fill that item's share."""
        self.start(stage, len(items))
        for index, item in enumerate(items):
            yield item, self._share(index)
            self.advance(index + 1 - self._step.done)

    def _share(self, index: int) -> "Progress":
        def listen(event: object) -> None:
            if isinstance(event, Step):
                self.advance(max(index + min(event.done / (event.total or 1), 1) - self._step.done, 0))
            else:
                self.emit(event)

        return Progress(listen)


@dataclass(frozen=True)
class Epoch:
    """One point of a learning curve. `run` names the curve, such as "fold 2, stage 1 at 0.5 µm/px"."""

    run: str
    epoch: int
    epochs: int
    loss: float
    validation_loss: float | None
