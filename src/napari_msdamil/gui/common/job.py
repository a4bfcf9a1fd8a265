"""Work in a thread.

napari's generator workers swallow `RuntimeError`, which is what torch raises, so this is a plain thread.
It never touches Qt: its events wait in a queue, and it does no harm if the window is gone.
"""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Callable
from importlib import import_module
from typing import Any
from weakref import WeakSet

from napari_msdamil.core.errors import Cancelled, InputError, explain
from napari_msdamil.core.progress import Progress

POLL_MS = 50
SECONDS_TO_STOP = 10


class Job(threading.Thread):
    """Runs `work` once the job before has stopped, and keeps its value or its error.

    One that `waits` starts only when it is also set `ready`.
    """

    def __init__(
        self, work: Callable[[Progress], object], after: "Job | None", *, waits: bool = False
    ) -> None:
        super().__init__(daemon=True)
        self.events: deque[Any] = deque()
        self.progress = Progress(self.events.append)
        self._work = work
        self._after = after
        self.value: object = None
        self.error = ""
        self.cancelled = False
        self.ready = threading.Event()
        if not waits:
            self.ready.set()
        JOBS.add(self)

    def run(self) -> None:
        if self._after:
            self._after.join()
            self._after = None
        self.ready.wait()
        try:
            self.value = None if self.error else self._work(self.progress)
        except Cancelled:
            self.cancelled = True
        except Exception as error:
            self.error = "" if self.cancelled else report(error)
        finally:
            del self._work  # and with it any slide or model that it holds

    def cancel(self) -> None:
        self.cancelled = True
        self.progress.cancel()
        self.ready.set()


JOBS: WeakSet[Job] = WeakSet()


@atexit.register
def stop_jobs() -> None:
    """Python can crash if it ends while a thread is inside torch."""
    for job in list(JOBS):
        job.cancel()
    for job in list(JOBS):
        job.join(SECONDS_TO_STOP)


def load_torch(progress: Progress) -> None:
    """Call first in a job that needs torch."""
    progress.start("Loading PyTorch", 0)
    import_module("torch")  # waits, if another job is importing it


def report(error: Exception) -> str:
    if not isinstance(error, InputError):
        logging.getLogger(__name__).error("The work failed", exc_info=error)
    return explain(error)
