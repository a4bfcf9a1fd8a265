"""`Tab`: the base of the workspace's tabs."""

from qtpy.QtWidgets import QFrame, QScrollArea, QWidget

from napari_msdamil.gui.common.controls import stack
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session


class Tab(QWidget):
    """`column` scrolls where the screen is small. `jobs` stays in sight below it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.viewer = session.viewer
        self.jobs = JobPanel()
        self.jobs.keep_room()
        self.scroll = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroll.setWidget(QWidget())
        self.column = stack(self.scroll.widget())
        stack(self, self.scroll, self.jobs).setContentsMargins(4, 4, 4, 2)

    def add(self, *parts: QWidget) -> None:
        for part in parts:
            self.column.addWidget(part)
