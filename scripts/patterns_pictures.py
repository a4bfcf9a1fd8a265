"""Take the pictures of patterns, on the cohort that `../shared/tools/trap_cohort.py` writes.

xvfb-run -a -s "-screen 0 1366x768x24" python scripts/patterns_pictures.py trap/cohort.csv
"""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image
from qtpy.QtWidgets import QDockWidget
from screenshots import IMAGES, finish, wait

from napari_msdamil.gui.launch import open_viewer
from napari_msdamil.gui.workspace import workspace_of


def main(cohort: Path) -> None:
    def save(name, page):
        wait(), finish(page.jobs), wait()
        picture = Image.fromarray(viewer.window.screenshot(flash=False, canvas_only=False))
        picture.convert("RGB").save(IMAGES / f"{name}.jpg", quality=88, subsampling=0)

    viewer = open_viewer(Path(os.environ["MSDAMIL_DATA"]) / "my-study")
    workspace = workspace_of(viewer)
    for dock in workspace.window().findChildren(QDockWidget):
        dock.setVisible(dock.isAncestorOf(workspace))
    workspace.take([cohort])
    wait(lambda: bool(workspace.session.cases))
    for button, tab in (("train_button", workspace.train), ("patterns_button", workspace.patterns)):
        getattr(workspace.train, button).click()
        finish(tab.jobs)
    tab.home.names[0].setText("fold")
    tab.home.names[0].editingFinished.emit()
    save("patterns", tab.home)
    tab.home.ignore_buttons[0].click()
    finish(tab.jobs)
    save("ignore", tab.front)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MSDAMIL_DATA"]:
        main(Path(sys.argv[1]))
