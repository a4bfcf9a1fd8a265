"""Time the widgets in a real window with an empty cache, and print JSON.

A stall is the time for which the GUI's thread could not answer a timer that is due every 5 ms.
`gui_cpu_ms` is the most processor time that the thread itself took between two such ticks.
Predict is also timed through the API, in the same process.
It needs a display. With --ihc, that section is aligned too; `registration` writes one.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, thread_time

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, QTimer

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, empty_cache, peak_gb
from napari_msdamil.cache.eviction import shrink
from napari_msdamil.gui.common.job import JOBS
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.workspace import workspace_of

ROWS = 5000
FIGURES: dict[str, dict[str, float]] = {}


def timed(act: Callable[[], object], done: Callable[[], bool] = lambda: True) -> dict[str, float]:
    """Act, run the event loop until `done`, and return the time with the longest stall."""
    loop, ticks = QEventLoop(), [(perf_counter(), thread_time())]

    def tick() -> None:
        ticks.append((perf_counter(), thread_time()))
        if done():
            loop.quit()

    act()
    timer = QTimer(interval=5, timeout=tick)
    timer.start()
    loop.exec()
    timer.stop()
    stall, cpu = np.diff(ticks, axis=0).max(axis=0) * 1000
    return {
        "seconds": round(ticks[-1][0] - ticks[0][0], 2),
        "stall_ms": round(stall),
        "gui_cpu_ms": round(cpu),
    }


def step(title: str, act: Callable[[], object], done: Callable[[], bool] = lambda: True) -> None:
    FIGURES[title] = timed(act, done)
    print(title, FIGURES[title], file=sys.stderr, flush=True)
    timed(lambda: None, after(0.3))  # so that no step is charged for drawing the one before


def after(seconds: float) -> Callable[[], bool]:
    end = perf_counter() + seconds
    return lambda: perf_counter() > end


def idle(jobs: JobPanel) -> Callable[[], bool]:
    def done() -> bool:
        if jobs.error.text():
            os.write(2, f"{jobs.error.text()}\n".encode())
            os._exit(1)  # an exception cannot leave a Qt timer
        return not jobs.busy

    return done


def job(
    title: str, start: Callable[[], object], jobs: JobPanel, cancel_after: float, *then: JobPanel
) -> None:
    """Start a job and cancel it, then run it to its end and to that of the jobs that it starts."""
    step(f"{title}: the first {cancel_after:g} s", start, after(cancel_after))
    if jobs.busy:
        step(f"{title}: cancel", jobs.cancel_button.click, idle(jobs))
    step(f"{title}: to the end", start, lambda: all(idle(each)() for each in (jobs, *then)))


def train(viewer: napari.Viewer, cohort: Path, encoder: str) -> None:
    widget = dock(viewer, "Train")
    widget.form.fields["encoder"].value = encoder
    step("Add the cohort", lambda: widget.cohort.add([cohort]), idle(widget.cohort.jobs))
    job("Train", widget.train_button.click, widget.jobs, 3)


def review(viewer: napari.Viewer, cases: int) -> None:
    widget = dock(viewer, "Review")
    step("Predict all", dock(viewer, "Train").review_button.click, idle(widget.jobs))
    timed(lambda: None, lambda: not widget.table.reader.busy)
    table, rows, times, memory = widget.table, widget.worklist.entries, [], []
    for index in range(cases + 1):
        folder = rows[row := index % len(rows)].folder

        def shown(folder: Path = folder) -> bool:
            return bool(widget.verdict.entry and widget.verdict.entry.folder == folder)

        times.append(
            timed(lambda row=row: table.open(rows[row].case), shown)["seconds"]
            + timed(viewer.screenshot)["seconds"]
        )
        memory.append(psutil.Process().memory_info().rss // 2**20)
    FIGURES["Open a case and draw it"] = {
        "first": times[0],
        "median": round(np.median(times), 2),
        "most": round(max(times[1:]), 2),
    }
    FIGURES["MiB after so many cases"] = {str(count): memory[count] for count in range(0, cases + 1, 20)}
    viewer.layers.clear()


def one_slide(viewer: napari.Viewer, slide: Path, ihc: Path | None) -> None:
    predict = dock(viewer, "Predict")

    def answered() -> bool:
        return idle(predict.jobs)() or predict.scores.headline.text().startswith("Provisional")

    workspace = workspace_of(viewer)
    model = msd.load_model(workspace.session.library.model_folder(workspace.session.model))
    model.backbone()
    step("Open the slide", lambda: workspace.slides.open(slide))
    step("Predict: the first answer", predict.predict_button.click, answered)
    step("Predict: cancel", predict.jobs.cancel_button.click, idle(predict.jobs))
    timed(lambda: None, lambda: not any(each.is_alive() for each in JOBS))
    shrink(0)
    step("Predict: to the end", predict.predict_button.click, idle(predict.jobs))
    step("Predict: again, from the cache", predict.predict_button.click, idle(predict.jobs))
    with empty_cache(), Stopwatch() as watch:
        msd.predict(model, slide)
    ratio = FIGURES["Predict: to the end"]["seconds"] / watch.seconds
    FIGURES["Predict in the API"] = {"seconds": round(watch.seconds, 2), "widget over API": round(ratio, 2)}
    segment = dock(viewer, "Segment")
    job("Segment", segment.segment_button.click, segment.jobs, 2, segment.mask_view.measuring)
    if ihc:
        compare = dock(viewer, "IHC")
        job("Align", lambda: compare.stains.choose(ihc), compare.jobs, 1)


def main(cohort: Path, slide: Path, ihc: Path | None = None, encoder: str = "", cases: int = 100) -> None:
    with empty_cache():
        viewer = napari.Viewer()
        viewer.window.resize(1366, 728)
        step("Open the widgets", lambda: workspace_of(viewer))
        train(viewer, cohort, encoder)
        review(viewer, cases)
        one_slide(viewer, slide, ihc)
        FIGURES["Peak memory"] = {"GB": round(peak_gb(), 2)}
        viewer.close()
    print(json.dumps(FIGURES, indent=1))
