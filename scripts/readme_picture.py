"""Take the README's picture: a model of colon/tune.csv on a slide of colon/report.csv.

xvfb-run -a -s "-screen 0 1366x768x24" python scripts/readme_picture.py MODEL c188.tiff
"""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image
from qtpy.QtWidgets import QDockWidget
from screenshots import IMAGES, finish, wait

from napari_msdamil.gui.launch import open_viewer
from napari_msdamil.gui.layers.display import SCALES
from napari_msdamil.gui.workspace import workspace_of


def main(model: Path, slide: Path) -> None:
    viewer = open_viewer(slide)
    workspace = workspace_of(viewer)
    session = workspace.session
    session.choose_model(session.library.add_model(model))
    workspace.predict.predict_button.click()
    finish(workspace.predict.jobs)
    finish(workspace.predict.inspector.gallery.jobs)
    session.display.set(panes=SCALES, own_range=True)
    for dock in workspace.window().findChildren(QDockWidget):
        dock.setVisible(dock.isAncestorOf(workspace))
    wait()
    viewer.fit_to_view()
    viewer.scene.camera.zoom *= 1.25
    wait(lambda: not session.display.refined.get(session.shown.result, session.shown.result).lacks_detail())
    wait()
    picture = Image.fromarray(viewer.window.screenshot(flash=False, canvas_only=False))
    picture.convert("RGB").save(IMAGES / "scales.jpg", quality=90, subsampling=0)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MSDAMIL_DATA"]:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
