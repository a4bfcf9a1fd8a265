"""Time Train and Predict through the widgets, in a real window, with an empty cache.

    xvfb-run -a python benchmarks/gui.py COHORT SLIDE

A stall is the time for which the GUI's thread could not answer a timer that is due every 5 ms.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QTimer

from napari_msdamil.gui import library
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.worker import JobPanel


def timed(title: str, act: Callable[[], object], done: Callable[[], bool]) -> None:
    """Act, run the event loop until `done`, and print the time with the longest stall."""
    loop, ticks = QEventLoop(), [perf_counter()]

    def tick() -> None:
        ticks.append(perf_counter())
        if done():
            loop.quit()

    act()
    timer = QTimer(interval=5, timeout=tick)
    timer.start()
    loop.exec()
    timer.stop()
    print(f"{title:44}{ticks[-1] - ticks[0]:8.2f} s{np.diff(ticks).max() * 1000:8.0f} ms", flush=True)


def idle(jobs: JobPanel) -> Callable[[], bool]:
    def done() -> bool:
        if jobs.error.text():
            os.write(2, f"{jobs.error.text()}\n".encode())
            os._exit(1)  # an exception cannot leave a Qt timer
        return not jobs.busy

    return done


def measure(cohort: Path, slide: Path, encoder: str) -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1366, 728)
    print(f"{'':44}{'time':>10}{'stall':>11}")
    timed("Open both widgets", lambda: [dock(viewer, name) for name in ("Predict", "Train")], lambda: True)
    predict, train = dock(viewer, "Predict"), dock(viewer, "Train")
    train.form.fields["encoder"].value = encoder
    timed("Add the cohort", lambda: train.cohort.add([cohort]), idle(train.cohort.jobs))
    timed("Select all rows", train.cohort.table.selectAll, lambda: True)
    timed("Estimate, with the import of torch", train.estimate_button.click, idle(train.jobs))
    print(f"  {train.outcome.text()}")
    timed(train.train_button.text(), train.train_button.click, idle(train.jobs))

    def heat() -> bool:
        return idle(predict.jobs)() or len(viewer.layers) > 1

    dock(viewer, "Predict")
    timed("Open the slide", lambda: predict.slides.open(slide), lambda: True)
    timed("Predict: the first heatmap cells", predict.predict_button.click, heat)
    timed("Cancel", predict.jobs.cancel_button.click, idle(predict.jobs))
    timed("Predict the whole slide", predict.predict_button.click, idle(predict.jobs))
    timed("Predict it again, from the cache", predict.predict_button.click, idle(predict.jobs))
    viewer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--encoder", default="")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MSDAMIL_CACHE"] = f"{folder}/cache"
        library.user_data_path = lambda *_, **__: Path(folder)
        measure(arguments.cohort, arguments.slide, arguments.encoder)


if __name__ == "__main__":
    main()
