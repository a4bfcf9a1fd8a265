"""A dask cluster on this machine for the length of a run, with a worker for each of its GPUs."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress

KEYS: dict[str, Any] = {}
"""The TLS keys of each cluster, by its address. Without them any user of the machine could run code on it."""
POLL_SECONDS = 0.1


@contextmanager
def scheduled(scheduler: str | None, device: str, jobs: int, progress: Progress) -> Iterator[str | None]:
    """Yield the scheduler to use: the given one, one over the GPUs if `auto` finds several, or none."""
    gpus = [] if scheduler or device != "auto" else visible_gpus()[:jobs]
    if len(gpus) < 2:
        yield scheduler or None
        return
    with _cluster(gpus, progress) as address:
        yield address


def visible_gpus() -> list[str]:
    """Return for each GPU the value of CUDA_VISIBLE_DEVICES that shows it alone."""
    import torch

    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (listed.split(",") if listed else [str(index) for index in range(count)])[:count]


@contextmanager
def _cluster(gpus: list[str], progress: Progress) -> Iterator[str]:
    """The workers are programs of their own: those of `LocalCluster` would run the user's script again."""
    import torch
    from distributed import LocalCluster, Security

    progress.start("Starting a worker on each GPU", len(gpus))
    keys, cores = Security.temporary(), max(1, torch.get_num_threads() // len(gpus))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
        cluster = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", security=keys, **options))
        KEYS[address := cluster.scheduler_address] = keys
        stack.callback(KEYS.pop, address)
        command, workers = _command(address, keys, folder), []
        for gpu in gpus:
            own = {"CUDA_VISIBLE_DEVICES": gpu, "OMP_NUM_THREADS": str(cores), "MKL_NUM_THREADS": str(cores)}
            with (folder / "log").open("ab") as log:
                workers.append(psutil.Popen(command, env=os.environ | own, stdout=log, stderr=log))
            stack.callback(_kill, workers[-1])
        while len(cluster.scheduler.workers) < len(gpus):
            if any(worker.poll() is not None for worker in workers):
                reason = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise InputError(f"A GPU's worker did not start ({reason}). Choose one with --device cuda.")
            progress.advance(0)
            time.sleep(POLL_SECONDS)
        progress.advance(len(gpus))
        yield address


def _kill(worker: psutil.Popen) -> None:
    """Asked to stop, a worker would first wait for its task. No write is harmed by a kill."""
    with suppress(psutil.NoSuchProcess):
        for process in (worker, *worker.children(recursive=True)):
            process.kill()
    worker.wait()


def _command(address: str, keys: Any, folder: Path) -> list[str]:
    options = {"host": "127.0.0.1", "dashboard-address": "127.0.0.1:0", "local-directory": folder}
    options |= {"nthreads": 1, "memory-limit": 0, "death-timeout": 60}
    pems = {"tls-ca-file": keys.tls_ca_file, "tls-cert": keys.tls_worker_cert, "tls-key": keys.tls_worker_key}
    for name, text in pems.items():
        (folder / name).write_text(text, encoding="ascii")
        options[name] = folder / name
    flags = [f"--{name}={value}" for name, value in options.items()]
    return [sys.executable, "-P", "-m", "distributed.cli.dask_worker", address, "--no-dashboard", *flags]
