"""Take the manual's pictures by following its tutorial, on the output of `msdamil demo --no-gui`.

xvfb-run -a -s "-screen 0 1366x768x24" python scripts/screenshots.py msdamil-demo
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_msdamil.gui.header.comparison import ComparisonDialog
from napari_msdamil.gui.launch import dock, open_viewer
from napari_msdamil.gui.workspace import workspace_of

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def wait(done: Callable[[], bool] = lambda: True) -> None:
    loop = QEventLoop()
    timer = QTimer(interval=500, timeout=lambda: done() and loop.quit())
    timer.start()
    loop.exec()


def finish(jobs) -> None:
    wait(lambda: not jobs.busy)
    if jobs.error.text():
        sys.exit(jobs.error.text())


def save(viewer: napari.Viewer, name: str) -> None:
    wait(), wait()
    picture = Image.fromarray(viewer.window.screenshot(flash=False, canvas_only=False)).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(IMAGES / f"{name}.png", optimize=True)


def main(demo: Path) -> None:
    unseen = demo / "synthetic-unseen"
    viewer = open_viewer(Path(os.environ["MSDAMIL_DATA"]) / "my-study")
    workspace_of(viewer).slides.open(unseen / "synthetic-unseen.tif")
    train = dock(viewer, "Train")
    train.cohort.add([demo / "synthetic-cohort" / "cohort.csv"])
    finish(train.cohort.jobs)
    train.train_button.click()
    finish(train.jobs)
    finish(train.figures.reader)
    save(viewer, "train")

    for name, start in (
        ("Predict", lambda widget: widget.predict_button.click()),
        ("Segment", lambda widget: widget.segment_button.click()),
        ("IHC", lambda widget: widget.stains.choose(next((unseen / "ihc").glob("*.tif")))),
    ):
        start(widget := dock(viewer, name))
        finish(widget.jobs)
        if name == "IHC":
            widget.counts.kind.setCurrentIndex(2)
            widget.counts.kind.activated.emit(2)
            finish(widget.counts.jobs)
        save(viewer, name.lower())

    dock(viewer, "Train").review_button.click()
    finish((review := dock(viewer, "Review")).jobs)
    wait(lambda: not review.table.reader.busy)
    review.table.select([0])
    review.next_button.click()
    wait(lambda: review.session.shown.case == review.table.selected[0])
    save(viewer, "review")

    review.table.toggle.click()
    review.table.plot_button.click()
    wait(lambda: not (review.table.reader.busy or review.table.plot.busy))
    review.table.plot.y.setCurrentText("ms-da-mil: p_carcinoma")
    review.table.plot.x.setCurrentText("label")
    wait(lambda: not review.table.plot.busy)
    save(viewer, "table")

    train.form.fields["method"].value = "patch"
    train.train_button.click()
    finish(train.jobs)
    (workspace := workspace_of(viewer)).models.compare()
    finish(workspace.jobs)
    dialog = workspace.findChild(ComparisonDialog)
    dialog.models.selectRow(2)
    dialog.grab().save(str(IMAGES / "models.png"))
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MSDAMIL_DATA"]:
        main(Path(sys.argv[1]))
