import threading
import time

import pytest
import torch

from napari_msdamil.core.errors import Cancelled
from napari_msdamil.core.progress import Note, Progress, Step
from napari_msdamil.workflows.batch.side_by_side import side_by_side


@pytest.fixture(autouse=True)
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def endless(item, progress):
    if item == "bad":
        raise ValueError(item)
    while True:
        progress.advance(0)
        time.sleep(0.001)


def test_jobs_run_at_once_on_one_core_each_and_report_in_the_calling_thread():
    together = threading.Barrier(3, timeout=30)

    def job(item, progress):
        together.wait()
        progress.emit(Note(item))
        return item * 2, torch.get_num_threads()

    heard = []
    kept = {}
    progress = Progress(lambda event: heard.append((threading.current_thread(), event)))
    side_by_side("Work", "abc", job, kept.__setitem__, progress)
    assert kept == {0: ("aa", 1), 1: ("bb", 1), 2: ("cc", 1)} and torch.get_num_threads() == 2
    assert {thread for thread, _ in heard} == {threading.current_thread()}
    assert sorted(event.text for _, event in heard if isinstance(event, Note)) == ["a", "b", "c"]
    assert heard[-1][1].done == 3


def test_an_error_or_a_cancel_stops_all_jobs():
    with pytest.raises(ValueError, match="bad"):
        side_by_side("Work", ["good", "bad", *["good"] * 10], endless, print, Progress())
    progress = Progress(lambda event: isinstance(event, Step) and event.seconds > 0.02 and progress.cancel())
    with pytest.raises(Cancelled):
        side_by_side("Work", ["good"] * 10, endless, print, progress)
