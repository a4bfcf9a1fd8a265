"""A real scheduler, and worker processes that start in another folder and with another cache."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from distributed import KilledWorker, LocalCluster

import napari_msdamil as msd
from napari_msdamil.cache.eviction import in_use, set_limit
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.errors import Cancelled, Failure
from napari_msdamil.core.progress import Epoch, Note, Step
from napari_msdamil.workflows.batch import cluster, gpus
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.predict.many import Finished

QUICK = {"folds": 3, "epochs": 5, "augment": 0, "normalise": False}
NO_DASHBOARD = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    home = tmp_path_factory.mktemp("workers")
    threads = str(torch.get_num_threads())
    environment = os.environ | {
        "MSDAMIL_CACHE": str(home),
        "OMP_NUM_THREADS": threads,
        "MKL_NUM_THREADS": threads,
    }
    with LocalCluster(n_workers=0, host="127.0.0.1", **NO_DASHBOARD) as local:
        options = "--nworkers 2 --nthreads 1 --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        workers = subprocess.Popen([*command, *options.split()], cwd=home, env=environment)
        try:
            local.wait_for_workers(2, timeout=60)
            yield local.scheduler_address
        finally:
            workers.terminate()
            workers.wait()


def test_training_gives_the_local_model_and_every_point_of_its_curves(
    address, toy_model, toy_cohort, tiny_encoder, tmp_path
):
    events = []
    model = msd.train(
        toy_cohort, encoder=tiny_encoder, scheduler=address, progress=msd.Progress(events.append), **QUICK
    )
    assert (model.fingerprint, model.training) == (toy_model.fingerprint, toy_model.training)
    curves = [(event.run, event.epoch) for event in events if isinstance(event, Epoch)]
    assert len(curves) == len(set(curves)) == 3 * 5
    done = [event.done for event in events if isinstance(event, Step) and event.stage == "Training"]
    assert done == sorted(done) and done[-1] == pytest.approx(3)
    model.save(tmp_path / "model")
    assert "127.0.0.1" not in (tmp_path / "model" / "model.json").read_text()


def test_commands_write_the_local_files_from_relative_paths(
    address, run, toy_model, toy_cohort, tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    toy_model.save("model")
    Path("bad.svs").write_text("not a slide")
    write_cohort(toy_cohort[:4], "cohort.csv")
    settings = ["--encoder", tiny_encoder, "--augment", 0, "--no-normalise"]
    for status, file, *command in [
        (1, "predictions.csv", "predict", "model", "cohort.csv", "bad.svs"),
        (0, "areas.csv", "segment", toy_cohort[0].slide),
        (0, "metrics.json", "evaluate", "cohort.csv", "--folds", 2, "--epochs", 1, *settings),
    ]:
        assert run(*command, "--out", f"far-{file}", "--scheduler", address)[0] == status
        assert run(*command, "--out", f"near-{file}")[0] == status
        assert Path(f"far-{file}", file).read_text() == Path(f"near-{file}", file).read_text()
    monkeypatch.setenv("MSDAMIL_CACHE", "fresh")
    set_limit(0)
    with in_use():  # what a worker stores is held for the command's runs
        status, text = run("embed", toy_cohort[0].slide, "--scheduler", address, *settings)
        assert status == 0 and "20 patches" in text and len(list(Path("fresh").rglob("*.zarr"))) >= 3
    assert not list(Path("fresh").rglob("*.zarr"))


def test_a_worker_that_cannot_see_a_slide_or_the_cache_says_so(address, toy_cohort, monkeypatch):
    def attempt():
        each_slide("", toy_cohort[:1], lambda case, _: 1, msd.Progress(), address)

    with monkeypatch.context() as patch:
        patch.setattr(cluster, "sizes_of", lambda paths: {f"{path}.here-only": 1 for path in paths})
        with pytest.raises(msd.InputError, match=r"worker tcp.* cannot see .*here-only"):
            attempt()
    order = cluster._order
    monkeypatch.setattr(cluster, "_order", lambda *given: replace(order(*given), job=Path("absent")))
    with pytest.raises(msd.InputError, match="cannot see the cache"):
        attempt()


def test_cancel_stops_the_workers_too(address, toy_cohort, tmp_path):
    def endless(case, progress):
        progress.emit(Note("begun"))
        try:
            for _ in range(3000):
                progress.advance(0), time.sleep(0.01)
        except Cancelled:
            (tmp_path / "stopped").touch()
            raise

    progress = msd.Progress(lambda event: isinstance(event, Note) and progress.cancel())
    with pytest.raises(Cancelled):
        each_slide("", toy_cohort, endless, progress, address)
    assert each_slide("", toy_cohort, lambda case, _: 1, msd.Progress(), address) == [1] * 12
    assert any((tmp_path / "stopped").exists() or time.sleep(0.1) for _ in range(100))


def test_a_killed_worker_loses_nothing(address, toy_model, toy_cohort, tmp_path):
    workers = set(
        each_slide("", toy_cohort, lambda *_: time.sleep(0.05) or os.getpid(), msd.Progress(), address)
    )
    finished = []

    def listen(event):
        if isinstance(event, Finished):
            finished.append(event.case)
            if len(finished) == 2:
                os.kill(workers.pop(), 9)

    far = msd.predict_many(
        toy_model, toy_cohort, tmp_path / "far", scheduler=address, progress=msd.Progress(listen)
    )
    assert len(workers) == 1 and len(finished) == 12
    pd.testing.assert_frame_equal(far, msd.predict_many(toy_model, toy_cohort, tmp_path / "near"))
    assert len([msd.load_result(path) for path in (tmp_path / "far").glob("[!.]*.zarr")]) == 12


def test_a_slide_that_kills_its_workers_fails_alone(address, toy_cohort, monkeypatch):
    def fetch(batch, future):
        if future.result()[0] == 1:
            raise KilledWorker(future.key, None, 3)
        return future.result()

    monkeypatch.setattr(cluster._Batch, "_fetch", fetch)
    outcomes = each_slide("", toy_cohort[:3], lambda case, _: int(case.patient[-1]), msd.Progress(), address)
    assert outcomes == [0, Failure(f"{toy_cohort[1].slide}: {cluster.KILLED}"), 2]


def test_an_address_where_nothing_answers_is_named(run, toy_cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        status, text = run("segment", toy_cohort[0].slide, "--out", tmp_path, "--scheduler", nowhere)
    assert status == 2 and f"No dask scheduler answers at {nowhere}" in text


def test_each_gpu_gets_a_worker_that_sees_it_alone(toy_cohort, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    for device, jobs in (("cuda:1", 12), ("auto", 1)):
        with gpus.scheduled(None, device, jobs, msd.Progress()) as scheduler:
            assert scheduler is None
    with gpus.scheduled(None, "auto", 12, msd.Progress()) as scheduler:
        seen = each_slide(
            "",
            toy_cohort,
            lambda *_: time.sleep(0.05) or [os.getenv("CUDA_VISIBLE_DEVICES")],
            msd.Progress(),
            scheduler,
        )
    assert {gpu for (gpu,) in seen} == {"5", "7"} and scheduler.startswith("tls://127.0.0.1:")
