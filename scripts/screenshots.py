"""Take the manual's pictures of the widgets, on the output of `msdamil demo --no-gui`.

xvfb-run -a -s "-screen 0 1366x768x24" python scripts/screenshots.py msdamil-demo
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_msdamil.gui import library
from napari_msdamil.gui.launch import dock

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def wait(done: Callable[[], bool] = lambda: True) -> None:
    loop = QEventLoop()
    timer = QTimer(interval=300, timeout=lambda: done() and loop.quit())
    timer.start()
    loop.exec()


def save(viewer: napari.Viewer, name: str) -> None:
    wait()
    picture = Image.fromarray(viewer.window.screenshot(flash=False, canvas_only=False)).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(IMAGES / name, optimize=True)


def main(demo: Path) -> None:
    IMAGES.mkdir(exist_ok=True)
    viewer = napari.Viewer()
    viewer.window.resize(1366, 728)
    predict, train = dock(viewer, "Predict"), dock(viewer, "Train")
    wait()
    predict.slides.open(demo / "synthetic-unseen" / "synthetic-unseen.tif")
    train.cohort.add([demo / "synthetic-cohort" / "cohort.csv"])
    wait(lambda: not train.cohort.jobs.busy)
    train.train_button.click()
    wait(lambda: sum(map(len, train.curves.runs.values())) > 30 or not train.jobs.busy)
    save(viewer, "train.png")
    train.jobs.cancel()
    dock(viewer, "Predict").models.open(demo / "synthetic-model")
    predict.predict_button.click()
    wait(lambda: not predict.jobs.busy)
    save(viewer, "predict.png")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        library.user_data_path = lambda *_, **__: Path(home)
        main(Path(sys.argv[1]))
