"""Small pieces that every widget is made of. Text that they show is never read as HTML."""

import html
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from psygnal import SignalInstance
from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QDesktopServices, QKeySequence, QResizeEvent, QShortcut
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.wording import counted as counted

HEADER_LABEL = 48
ERROR_STYLE = "color: #e5533f"
TICK_LIST_STYLE = "QListWidget::indicator:unchecked { border: 1px solid grey }"
WARNING_STYLE = "color: black; background: #f2c230; padding: 4px"
Menu = Mapping[str, Any]
"""By its title, what an entry calls, or its submenu, or None if it cannot be chosen now."""


def tip(text: str) -> str:
    """Return a tooltip that wraps, and shows the text as it is."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>"


class Text(QLabel):
    """Plain text that wraps, can be copied, and takes no room while it is empty."""

    def __init__(self, text: str = "", *, style: str = "") -> None:
        super().__init__(styleSheet=style)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # or one long path would widen the dock
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(text)
        if not text or self.parent():
            self.setVisible(bool(text))
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        """Nested layouts in a hidden tab can leave a wrapped label a line short."""
        self.setMinimumHeight(0)
        if self.isVisible():
            self.setMinimumHeight(max(self.heightForWidth(self.width()), 0))


def button(text: str, tooltip: str, pressed: Callable[[], object], key: str = "") -> QPushButton:
    """Return a button. Its `key` presses it only while it can be seen, so not from a tab behind."""
    made = QPushButton(text)
    made.setToolTip(tip(tooltip + f" Key: {key}" * bool(key)))
    made.clicked.connect(lambda: pressed())
    if key:
        shortcut = QShortcut(QKeySequence(key), made)
        shortcut.activated.connect(lambda: made.visibleRegion().isEmpty() or made.click())
    return made


def menu_button(text: str, tooltip: str, entries: Menu | Callable[[], Menu]) -> QPushButton:
    """Return a button with a menu. A function gives the entries anew each time that the menu opens."""
    made = QPushButton(text)
    made.setToolTip(tip(tooltip))
    made.setMenu(menu := QMenu(made))
    menu.aboutToShow.connect(lambda: fill_menu(menu, entries() if callable(entries) else entries))
    return made


def fill_menu(menu: QMenu, entries: Menu) -> None:
    menu.clear()
    for name, chosen in entries.items():
        title = name.replace("&", "&&")
        if isinstance(chosen, Mapping):
            fill_menu(submenu := menu.addMenu(title), chosen)
            action = submenu.menuAction()
        else:
            action = menu.addAction(title)
            action.triggered.connect(lambda _=False, chosen=chosen: chosen())
        action.setEnabled(bool(chosen))


def reveal(path: Path) -> None:
    """Open a file or a folder in the user's own program for it."""
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
        raise InputError(f"No program answered. Open {path} yourself.")


def combo(tooltip: str) -> QComboBox:
    """Return a combo box that long names do not widen."""
    made = QComboBox()
    made.setToolTip(tip(tooltip))
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    made.setMinimumContentsLength(8)
    made.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return made


def row(*parts: QWidget | str, header: bool = False) -> QWidget:
    """Return the parts side by side. A string becomes a label, and those of `header` rows line up."""
    made = QWidget()
    layout = QHBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(QLabel(part) if isinstance(part, str) else part)
    if header:
        layout.itemAt(0).widget().setFixedWidth(HEADER_LABEL)
    return made


def collapsible(tooltip: str, *parts: QWidget) -> QCollapsible:
    made = QCollapsible("Advanced settings")
    made.setDuration(0)
    made.layout().setContentsMargins(0, 0, 0, 0)
    made.toggleButton().setToolTip(tip(tooltip))
    for part in parts:
        made.addWidget(part)
    return made


def page(*parts: QWidget) -> QWidget:
    """Return the parts from top to bottom."""
    stack(made := QWidget(), *parts)
    return made


def stack(parent: QWidget, *parts: QWidget) -> QVBoxLayout:
    """Lay the parts out in `parent`, from top to bottom."""
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(5)
    for part in parts:
        layout.addWidget(part)
    return layout


class Dialog(QDialog):
    """A window that is deleted when it closes. Each of the session's signals `closed_by` closes it."""

    def __init__(self, parent: QWidget, title: str, closed_by: Iterable[SignalInstance] = ()) -> None:
        super().__init__(parent, windowTitle=title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        stack(self).setContentsMargins(8, 8, 8, 8)
        for signal in closed_by:
            signal.connect(self._close)

    def add(self, *parts: QWidget) -> None:
        for part in parts:
            self.layout().addWidget(part)

    def _close(self) -> None:
        self.close()
