"""Jobs side by side on this machine, each on one core."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

import torch

from napari_msdamil.core.progress import Progress, Step
from napari_msdamil.encoding.threads import one_blas_thread, thread_pool

T = TypeVar("T")
R = TypeVar("R")
MOST_AT_ONCE = 6
"""Each job needs memory of its own."""


def side_by_side(
    stage: str,
    items: Sequence[T],
    job: Callable[[T, Progress], R],
    keep: Callable[[int, R], None],
    progress: Progress,
) -> None:
    """Pass each item's index and outcome to `keep`, in any order. It and `progress` run in this thread.

    Each job has a single thread, so none waits for another, and the system shares the cores out.
    """
    inbox: SimpleQueue[tuple[int, object]] = SimpleQueue()

    def send(index: int, event: object) -> None:
        inbox.put((index, event))

    shares = [Progress(partial(send, index)) for index in range(len(items))]
    done = [0.0] * len(items)
    progress.start(stage, len(items))
    threads = MOST_AT_ONCE if torch.get_num_threads() > 1 else 1
    with one_blas_thread(), thread_pool(threads, 1) as pool:
        try:
            for index, item in enumerate(items):
                pool.submit(job, item, shares[index]).add_done_callback(partial(send, index))
            running = len(items)
            while running:
                index, event = inbox.get()
                before = done[index]
                if isinstance(event, Future):
                    keep(index, event.result())
                    running -= 1
                    done[index] = 1
                elif isinstance(event, Step):
                    done[index] = max(before, min(event.done / (event.total or 1), 1))
                else:
                    progress.emit(event)
                progress.advance(done[index] - before)
        finally:
            for share in shares:
                share.cancel()
            pool.shutdown(cancel_futures=True)
