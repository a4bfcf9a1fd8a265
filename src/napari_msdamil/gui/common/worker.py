"""A job shown with a progress bar, its messages and a Cancel button."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from inspect import isgeneratorfunction
from itertools import islice
from time import monotonic
from typing import Any
from weakref import WeakSet

from qtpy.QtCore import QCoreApplication, QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_msdamil.core.progress import Interim, Note, Progress, Step, duration, redraw_pause
from napari_msdamil.core.triton import load_triton_apart
from napari_msdamil.gui.common.controls import ERROR_STYLE, Text, button, page, row, stack
from napari_msdamil.gui.common.job import POLL_MS, Job, report, stop_jobs

SECONDS_TO_LET_GO = 0.5
MOST_NOTES = 6
Handler = Callable[[Any], Any]
GuiSteps = Iterator[None]
"""Work in the GUI's thread. It yields between slow parts, such as new layers, so the window answers."""


class JobPanel(QWidget):
    """Runs one job at a time, and shows its progress, notes and error. `locked` are disabled meanwhile."""

    finished = Signal()

    def __init__(self, *locked: QWidget) -> None:
        super().__init__()
        self.stage = Text()
        self.stage.setWordWrap(False)
        self.message = Text()
        self.error = Text(style=ERROR_STYLE)
        self.tells_time = True
        self.bar = QProgressBar(maximum=200, textVisible=False)
        self.cancel_button = button("Cancel", "Stop the work.", self.cancel)
        self.bar.setFixedHeight(6)
        self.bar.setStyleSheet("padding: 0; border-radius: 0")
        self._running = row(progress := page(self.stage, self.bar), self.cancel_button)
        self._running.layout().setStretch(0, 1)
        progress.layout().setSpacing(0)
        stack(self, self.error, self.message, self._running)
        self._running.hide()
        self.locked = list(locked)
        self._job: Job | None = None
        self._last: Job | None = None
        self._handlers: tuple[Handler, Handler | None] | None = None
        self._gui_steps: GuiSteps | None = None
        self._started: WeakSet[Job] = WeakSet()
        self.destroyed.connect(partial(_cancel_all, self._started))
        self._notes: dict[str, None] = {}
        self._step: Step | None = None
        self._let_go = self._next_step = 0.0
        self._timer = QTimer(self, interval=POLL_MS, timeout=self._poll)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def keep_room(self) -> None:
        """Keep the bar's place while no job runs, so that nothing moves when one starts."""
        self._running.setFixedHeight(self.fontMetrics().height() + 14)
        policy = self._running.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self._running.setSizePolicy(policy)

    def run(
        self,
        work: Callable[[Progress], object],
        on_done: Handler,
        on_event: Handler | None = None,
        *,
        before: GuiSteps | None = None,
    ) -> None:
        """Call `work` in a thread, in place of any running job. The handlers run in the GUI's thread.

        `on_event` gets what the workflow emits besides steps and notes. Neither is called after Cancel.
        The work waits for `before`. `on_done` may also give `GuiSteps`, which count as part of the job.
        """
        self.cancel()
        load_triton_apart()
        _stop_jobs_on_quit()
        self._job = self._last = Job(work, self._last, waits=before is not None)
        self._handlers = (on_done, on_event)
        self._was_open = self._is_open()
        self._started.add(self._job)
        self.say("")
        self._show_step(Step("Starting", 0, 0, 0))
        self._next_step = 0.0
        self._set_running(True)
        self._gui_steps = before
        self._job.start()

    def cancel(self) -> None:
        """Stop the job. One that is deep in an import or a long step is left to stop unseen."""
        if self._job and not self._job.cancelled:
            self._job.cancel()
            self._let_go = monotonic() + SECONDS_TO_LET_GO
            self.stage.setText("Cancelling…")

    def say(self, text: str) -> None:
        """Show this message in place of all earlier ones."""
        self.error.setText("")
        self._notes = dict.fromkeys([text] if text else [])
        self.message.setText(text)

    def note(self, text: str) -> None:
        self._notes[text] = None
        more = [f"and {len(self._notes) - MOST_NOTES:,} more"] * (len(self._notes) > MOST_NOTES)
        self.message.setText("\n".join([*islice(self._notes, MOST_NOTES), *more]))

    def forget_error(self) -> None:
        """Call this when an error's cause may be gone. That of a job stays until the user has seen it."""
        if self.isVisible() or not (self._last and self._last.error == self.error.text()):
            self.error.setText("")

    def attempt(self, action: Callable[..., object], *arguments: object) -> bool:
        """Call `action` now and return whether it worked. An error is shown as a job's would be."""
        try:
            action(*arguments)
        except Exception as error:
            self.error.setText(report(error))
            return False
        return True

    def _poll(self) -> None:
        if (job := self._job) is None:
            return
        if self._was_open and not self._is_open():
            self.cancel()
        if self._gui_steps and not job.cancelled:
            self._next_gui_step(job, self._gui_steps)
            if self._gui_steps or job is not self._job:
                return
        ended = not job.is_alive()
        events = [job.events.popleft() for _ in range(len(job.events))]
        latest = next((each for each in reversed(events) if isinstance(each, Interim) and not ended), None)
        for event in events:
            if isinstance(event, Step):
                self._step = event
            elif not job.cancelled and (event is latest or not isinstance(event, Interim)):
                self.attempt(self._handle, event)
        if job is not self._job:
            return
        if (
            ended
            and not (job.cancelled or job.error)
            and self._handlers
            and isgeneratorfunction(self._handlers[0])
        ):
            self._gui_steps = self._handlers[0](job.value)
            self._handlers = None
        elif ended or (job.cancelled and monotonic() > self._let_go):
            self._end(job)
        elif self._step and not job.cancelled and monotonic() > self._next_step:
            self._show_step(self._step)

    def _next_gui_step(self, job: Job, gui_steps: GuiSteps) -> None:
        try:
            next(gui_steps)
        except StopIteration:
            pass
        except Exception as error:
            job.error = report(error)
        else:
            return self._timer.start()  # so that a whole interval is left for drawing
        if job is self._job:
            self._gui_steps = None
            job.ready.set()

    def _handle(self, event: object) -> None:
        if isinstance(event, Note):
            self.note(event.text)
        elif self._handlers and (on_event := self._handlers[1]):
            on_event(event)

    def _end(self, job: Job) -> None:
        value = job.value
        handlers = self._handlers
        self._job = self._handlers = self._gui_steps = job.value = None
        self.stage.setText("")
        self._set_running(False)
        if job.cancelled:
            self.say("Cancelled.")
        elif job.error:
            self.error.setText(job.error)
        elif handlers:
            self.attempt(handlers[0], value)
        self.finished.emit()

    def _show_step(self, step: Step) -> None:
        self._step = None
        self._next_step = monotonic() + redraw_pause(step.seconds)
        left = step.seconds_left if self.tells_time and step.seconds > 1 else None
        self.stage.setText(f"{step.stage}: about {duration(left)} left" if left else f"{step.stage}…")
        self.bar.setValue(round(self.bar.maximum() * min(step.done / (step.total or 1), 1)))

    def _set_running(self, running: bool) -> None:
        self._running.setVisible(running)
        for control in self.locked:
            control.setEnabled(not running)
        (self._timer.start if running else self._timer.stop)()

    def _is_open(self) -> bool:
        """Whether napari's window is still there, with this panel in it."""
        top = self
        while top.parentWidget():
            top = top.parentWidget()
        return top.isVisible()


class QuietJobs(JobPanel):
    """A `JobPanel` that is never seen, and hands an error's message to `failed`."""

    def __init__(self, parent: QWidget, failed: Callable[[str], object]) -> None:
        super().__init__()
        self.setParent(parent)
        self.hide()
        self.finished.connect(lambda: self.error.text() and failed(self.error.text()))

    def run(
        self,
        work: Callable[[Progress], object],
        on_done: Handler,
        on_event: Handler | None = None,
        *,
        before: GuiSteps | None = None,
    ) -> None:
        """It starts once the GUI's thread has dealt with what caused it, or the two would share the GIL."""
        super().run(work, on_done, on_event, before=before or iter(()))


def _cancel_all(jobs: WeakSet[Job], *_: object) -> None:
    for job in list(jobs):
        job.cancel()


@cache
def _stop_jobs_on_quit() -> None:
    """By the time of `atexit`, the pools of threads that a job uses are gone."""
    QCoreApplication.instance().aboutToQuit.connect(stop_jobs)


def is_working(window: QWidget) -> bool:
    """Whether a job that the user can see is running anywhere in the widget."""
    return any(each.busy and not isinstance(each, QuietJobs) for each in window.findChildren(JobPanel))
