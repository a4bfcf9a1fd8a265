"""Short work in a thread, with no progress bar."""

from collections.abc import Callable

from qtpy.QtWidgets import QWidget

from napari_msdamil.gui.common.worker import JobPanel


class QuietJobs(JobPanel):
    """A `JobPanel` that is never seen, and hands an error's message to `failed`."""

    def __init__(self, parent: QWidget, failed: Callable[[str], object]) -> None:
        super().__init__()
        self.setParent(parent)
        self.hide()
        self.finished.connect(lambda: self.error.text() and failed(self.error.text()))
