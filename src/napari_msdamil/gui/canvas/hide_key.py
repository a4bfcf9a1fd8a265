"""The key that hides the maps while it is held."""

from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QApplication, QWidget

HIDE_KEY = "H"


class HideKey(QObject):
    """It works anywhere but in a text field. A shortcut knows no release, so that is watched for."""

    changed = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.held = False
        shortcut = QShortcut(QKeySequence(HIDE_KEY), parent, autoRepeat=False)
        self.destroyed.connect(shortcut.deleteLater)
        shortcut.activated.connect(self._pressed)

    def _pressed(self) -> None:
        QApplication.instance().installEventFilter(self)
        self.held = True
        self.changed.emit()

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        is_release = (
            event.type() == QEvent.Type.KeyRelease
            and event.key() == Qt.Key.Key_H
            and not event.isAutoRepeat()
        )
        if is_release or event.type() == QEvent.Type.WindowDeactivate:
            QApplication.instance().removeEventFilter(self)
            self.held = False
            self.changed.emit()
        return False
