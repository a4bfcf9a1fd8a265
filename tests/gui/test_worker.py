import subprocess
import sys
import threading
import time

import pytest

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Note
from napari_msdamil.gui.common.controls import button
from napari_msdamil.gui.common.worker import JobPanel


@pytest.fixture
def panel(qtbot):
    start = button("Start", "", lambda: None)
    made = JobPanel(start)
    made.start = start
    qtbot.addWidget(made)
    qtbot.addWidget(start)
    made.show()
    return made


def forever(progress):
    progress.start("Waiting", 1)
    while True:
        progress.advance(0)
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("shapes differ"), "RuntimeError: shapes differ"),
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "Out of memory."),
        (MemoryError(), "Out of memory."),
        (InputError("<b>a.svs</b> is damaged"), "<b>a.svs</b> is damaged"),
    ],
)
def test_an_error_is_a_plain_message_and_the_next_job_runs(qtbot, panel, error, message):
    def fail(progress):
        raise error

    done = []
    with qtbot.waitSignal(panel.finished):
        panel.run(fail, done.append)
        assert not panel.start.isEnabled()
    assert panel.error.text().startswith(message)
    assert panel.error.isVisible()
    assert panel.start.isEnabled()
    with qtbot.waitSignal(panel.finished):
        panel.run(lambda progress: 7, done.append)
    assert (done, panel.error.text()) == ([7], "")


@pytest.mark.parametrize("stop", [None, "cancel", "fail"])
def test_the_turns_around_a_job_are_part_of_it(qtbot, panel, stop):
    log = []

    def before():
        log.append("before")
        yield
        log.append("ready")

    def after(value):
        log.append((value, panel.busy))
        if stop == "cancel":
            panel.cancel()
        yield
        if stop == "fail":
            raise InputError("no room")
        log.append("shown")

    with qtbot.waitSignal(panel.finished):
        panel.run(lambda _: log.append("work") or 7, after, before=before())
    assert log == ["before", "ready", "work", (7, True), *["shown"] * (stop is None)]
    said = {None: "", "cancel": "Cancelled.", "fail": "no room"}[stop]
    assert (panel.message.text() + panel.error.text(), panel.start.isEnabled()) == (said, True)


def test_events_arrive_in_order_in_the_gui_thread(qtbot, panel):
    def work(progress):
        for event in (1, Note("mind this"), 2):
            progress.emit(event)
        return threading.current_thread()

    seen = []
    with qtbot.waitSignal(panel.finished):
        panel.run(work, seen.append, lambda event: seen.append((event, threading.current_thread())))
    assert seen[:2] == [(1, threading.main_thread()), (2, threading.main_thread())]
    assert seen[2] is not threading.main_thread()
    assert panel.message.text() == "mind this"


def test_cancel_stops_the_thread_and_drops_its_value(qtbot, panel, press):
    done, threads = [], threading.active_count()
    panel.run(forever, done.append)
    qtbot.waitUntil(lambda: panel.stage.text().startswith("Waiting"))
    press(panel.cancel_button, panel)
    assert (done, panel.message.text()) == ([], "Cancelled.")
    assert threading.active_count() <= threads


def test_cancel_frees_the_panel_from_a_step_that_cannot_be_interrupted(qtbot, panel, press):
    release, order = threading.Event(), []
    panel.run(lambda progress: release.wait() and order.append("stuck"), order.append)
    press(panel.cancel_button, panel)
    assert (order, panel.message.text()) == ([], "Cancelled.")
    with qtbot.waitSignal(panel.finished):
        panel.run(lambda progress: "next", order.append)
        release.set()
    assert order == ["stuck", "next"]


def test_a_new_job_replaces_the_running_one(qtbot, panel):
    done = []
    with qtbot.waitSignal(panel.finished):
        panel.run(forever, done.append)
        panel.run(lambda progress: "second", done.append)
    assert done == ["second"]


def test_closing_the_window_cancels(qtbot, panel):
    panel.run(forever, print)
    with qtbot.waitSignal(panel.finished):
        panel.close()
    assert panel.message.text() == "Cancelled."


def test_deleting_the_panel_cancels(qtbot):
    threads = set(threading.enumerate())
    (panel := JobPanel()).run(forever, print)
    panel.deleteLater()
    qtbot.waitUntil(lambda: set(threading.enumerate()) <= threads)


CLOSED_MID_RUN = """
import importlib.util, sys, napari
from qtpy.QtCore import QTimer
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.launch import dock

viewer = napari.Viewer()
dock(viewer, "Predict")
dock(viewer, "Review")
jobs = dock(viewer, "Train").jobs
assert "torch" not in sys.modules

def work(progress):
    load_torch(progress)
    import timm, torch
    if importlib.util.find_spec('triton'):
        import triton
    while True:
        torch.ones(400, 400) @ torch.ones(400, 400)
        progress.emit("working")

jobs.run(work, print, lambda event: QTimer.singleShot(0, viewer.window._qt_window.close))
napari.run()
print("closed")
"""


def test_napari_opens_the_widgets_without_torch_and_closes_cleanly_mid_run(qapp, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "settings.yaml"))
    run = subprocess.run([sys.executable, "-c", CLOSED_MID_RUN], capture_output=True, text=True, timeout=300)
    assert (run.returncode, run.stdout.strip()) == (0, "closed"), run.stderr
    assert "Traceback" not in run.stderr
