"""A batch spread over dask.distributed: sending it, following it and cancelling it."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker

from napari_msdamil.cache.leases import Lease, open_leases
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import atomic_file, cache_folder, data_folder
from napari_msdamil.core.progress import Note, Progress, Step
from napari_msdamil.slides.corrections import own_corrections
from napari_msdamil.workflows.batch.gpus import KEYS
from napari_msdamil.workflows.batch.worker import VERSION, SharedJob, run_task, sizes_of

CONNECT_SECONDS, POLL_SECONDS = 10, 0.1
KILLED = "every worker that tried it died, perhaps for lack of memory."


def on_cluster(
    stage: str,
    items: Sequence[Any],
    job: Callable[[Any, Progress], Any],
    keep: Callable[[int, Any], None],
    progress: Progress,
    scheduler: str,
    files: Callable[[Any], list[Path]],
) -> None:
    """Do what `batch.each_item` does, on a scheduler's workers. Dask repeats the tasks of one that dies."""
    progress.start(stage, len(items))
    with _connected(scheduler, progress) as client, closing(Lease()) as lease:
        if not client.nthreads():
            progress.emit(Note(f"Waiting for the first worker to join {scheduler}."))
        sizes = [sizes_of(files(item)) for item in items]
        batch = _Batch(client, _order(lease, job, items), sizes, keep, progress)
        try:
            killed = batch.run(range(len(items)))
            if len(killed) > 1:  # dask also blames a task that was only waiting on those workers
                killed = [index for index in killed if batch.run([index])]
        except CancelledError as error:
            raise InputError(f"The scheduler at {scheduler} was lost. Run this again to go on.") from error
        except ModuleNotFoundError as error:
            raise InputError(
                f"{error} on the cluster. Install napari-msdamil on all its machines."
            ) from error
    for index in killed:
        keep(index, SlideError(KILLED))
        progress.advance(1 - batch.shares[index])


def _order(lease: Lease, job: object, items: Sequence[object]) -> SharedJob:
    data = cloudpickle.dumps((job, items, sizes_of([*own_corrections().glob("*.png")])))
    with atomic_file(path := lease.folder / "job") as temporary:
        temporary.touch(0o600)
        temporary.write_bytes(data)
    name, checksum = f"msdamil-{lease.folder.name}", hashlib.sha256(data).hexdigest()
    folders = str(Path.cwd()), str(cache_folder().parent), str(data_folder())
    return SharedJob(name, path, checksum, *folders, open_leases(), VERSION)


@contextmanager
def _connected(scheduler: str, progress: Progress) -> Iterator[Client]:
    """The client is not made dask's default, or napari's own arrays would be computed on the cluster."""
    pool, log, quiet = ThreadPoolExecutor(1), logging.getLogger("distributed.client"), logging.Filter("none")
    log.addFilter(quiet)  # it logs tracebacks of what is retried, or reported here
    attempt = pool.submit(
        Client, scheduler, timeout=CONNECT_SECONDS, set_as_default=False, security=KEYS.get(scheduler)
    )
    try:
        while not wait([attempt], POLL_SECONDS).done:
            progress.advance(0)
        if error := attempt.exception():
            raise InputError(
                f"No dask scheduler answers at {scheduler} ({error}). Give it as in tcp://HOST:8786."
            ) from error
        yield attempt.result()
    finally:
        attempt.add_done_callback(lambda done: done.exception() or done.result().close())
        pool.shutdown(wait=False)
        log.removeFilter(quiet)


class _Batch:
    """Turns what the workers send into progress, in the calling thread. Closing the client cancels them."""

    def __init__(
        self,
        client: Client,
        order: SharedJob,
        sizes: list[dict[str, int | None]],
        keep: Callable[[int, Any], None],
        progress: Progress,
    ) -> None:
        self._client, self._order, self._sizes = client, order, sizes
        self._keep, self._progress = keep, progress
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._received: Counter[int] = Counter()
        self._sent = 0
        self.shares = [0.0] * len(sizes)
        client.subscribe_topic(order.name, lambda event, inbox=self._inbox: inbox.put(event[1]))

    def run(self, indices: Sequence[int]) -> list[int]:
        """Return those of the items that killed their workers."""
        waiting, killed = {self._submit(index): index for index in indices}, []
        while waiting:
            self._progress.advance(0)
            with suppress(Empty):
                message = self._inbox.get(timeout=POLL_SECONDS)
                if not isinstance(message, Future):
                    self._receive(*message)
                elif not self._finish(index := waiting.pop(message), message):
                    killed.append(index)
        return killed

    def _submit(self, index: int) -> Future:
        self._progress.advance(0)
        self._sent += 1
        key = f"{self._order.name}-{self._sent}"
        future = self._client.submit(run_task, self._order, index, self._sizes[index], key=key)
        future.add_done_callback(self._inbox.put)
        return future

    def _receive(self, index: int, number: int, data: bytes) -> None:
        """A task that is repeated sends its events again; their numbers show which are new."""
        if isinstance(event := cloudpickle.loads(data), Step):
            self._fill(index, event.done / (event.total or 1))
        elif number == self._received[index] + 1:
            self._received[index] = number
            self._progress.emit(event)

    def _finish(self, index: int, future: Future) -> bool:
        try:
            outcome, events = self._fetch(future)
        except KilledWorker:
            return False
        future.release()
        for event in events[self._received[index] :]:
            self._progress.emit(event)
        self._received[index] = len(events)
        self._keep(index, outcome)
        self._fill(index, 1.0)
        return True

    def _fetch(self, future: Future) -> Any:
        """If its worker has died since, the task runs again, and Cancel must work meanwhile."""
        while True:
            with suppress(TimeoutError):
                future.exception(timeout=POLL_SECONDS)
                break
            self._progress.advance(0)
        return future.result()

    def _fill(self, index: int, share: float) -> None:
        more = max(min(share, 1) - self.shares[index], 0)
        self.shares[index] += more
        self._progress.advance(more)
