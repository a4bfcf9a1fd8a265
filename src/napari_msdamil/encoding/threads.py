"""Work spread over the cores, with results in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 16
_SETTING = threading.Lock()


def in_threads(work: Callable[[T], R], batches: Iterator[T]) -> Iterator[tuple[T, R]]:
    """Give each core whole batches to read and compute. Cores that share a batch wait for each other."""
    cores = torch.get_num_threads()
    threads = min(cores, MOST_THREADS)
    pool = thread_pool(threads, cores // threads)
    running: deque[tuple[T, Future[R]]] = deque()
    try:
        while True:
            running += [
                (each, pool.submit(work, each)) for each in islice(batches, 2 * threads - len(running))
            ]
            if not running:
                return
            batch, future = running.popleft()
            yield batch, future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def thread_pool(threads: int, cores_each: int) -> ThreadPoolExecutor:
    """Return threads in each of which torch uses only so many cores."""
    return ThreadPoolExecutor(threads, initializer=_use_cores, initargs=(cores_each, torch.get_num_threads()))


def one_blas_thread() -> AbstractContextManager[object]:
    """Threads that share a small matrix product spin as they wait, which is ruinous on a busy machine."""
    return threadpool_limits(1, "blas")


def _use_cores(count: int, default: int) -> None:
    """Limit this thread alone. Torch also gives the last number set to each new thread, so one resets it."""
    with _SETTING:
        torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
        torch.set_num_threads(count)
        (reset := threading.Thread(target=torch.set_num_threads, args=(default,))).start()
        reset.join()
