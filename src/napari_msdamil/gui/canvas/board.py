"""`Board`: a page that takes the canvas's place."""

from napari import Viewer
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QFrame, QOpenGLWidget, QWidget

from napari_msdamil.gui.common.controls import stack


def canvas_of(viewer: Viewer) -> QWidget:
    return viewer.window.main_menu.window().centralWidget().findChild(QOpenGLWidget)


class Board(QFrame):
    """Add the page to its layout. It covers the canvas only while its `owner`, such as a tab, is on view."""

    def __init__(self, viewer: Viewer, owner: QWidget) -> None:
        super().__init__(canvas := canvas_of(viewer))
        self._owner = owner
        self.is_wanted = False
        self.setAutoFillBackground(True)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        stack(self).setContentsMargins(8, 6, 4, 4)
        self.hide()
        owner.destroyed.connect(self.deleteLater)
        for watched in (canvas, owner):
            watched.installEventFilter(self)

    def cover(self, is_wanted: bool) -> None:
        """Of several boards, the one that was last told to cover lies on top."""
        self.is_wanted = is_wanted
        self.setGeometry(self.parentWidget().rect())
        self.setVisible(is_wanted and self._owner.isVisible())
        self.raise_()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Resize:
            self.setGeometry(self.parentWidget().rect())
        elif (
            kind in (QEvent.Type.Show, QEvent.Type.Hide)
            and watched is self._owner
            and not event.spontaneous()
        ):
            self.setVisible(self.is_wanted and kind == QEvent.Type.Show)
        return False

    def wheelEvent(self, event: QEvent) -> None:
        """At a page's end, the wheel must not zoom the slide behind it."""
        event.accept()
