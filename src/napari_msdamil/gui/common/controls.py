"""Small pieces that every widget is made of. Text that they show is never read as HTML."""

import html
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QKeySequence, QResizeEvent, QShortcut
from qtpy.QtWidgets import (
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

DOCK_WIDTH = 380
ERROR_STYLE = "color: #e5533f"


def tip(text: str) -> str:
    """Return a tooltip that wraps, and shows the text as it is."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Text(QLabel):
    """Plain text that wraps, can be copied, and takes no room while it is empty."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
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


def menu_button(text: str, tooltip: str, actions: Mapping[str, Callable[[], object]]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip(tooltip))
    made.setMenu(QMenu(made))
    for name, chosen in actions.items():
        made.menu().addAction(name).triggered.connect(lambda _=False, chosen=chosen: chosen())
    return made


def combo(tooltip: str) -> QComboBox:
    """Return a combo box that long names do not widen."""
    made = QComboBox()
    made.setToolTip(tip(tooltip))
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    made.setMinimumContentsLength(8)
    made.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return made


def add_folders(box: QComboBox, folders: Iterable[Path]) -> None:
    """List folders by name, with the whole path as each one's tooltip and data."""
    for folder in folders:
        box.addItem(folder.name, folder)
        box.setItemData(box.count() - 1, tip(str(folder)), Qt.ItemDataRole.ToolTipRole)


def row(*parts: QWidget | str) -> QWidget:
    """Return the parts side by side. A string becomes a label."""
    made = QWidget()
    layout = QHBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(QLabel(part) if isinstance(part, str) else part)
    return made


def folded(tooltip: str, *parts: QWidget) -> QCollapsible:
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


class Dock(QScrollArea):
    """The base of the plugin's widgets, which scroll where the screen is small. Fill `column`."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.viewer = napari_viewer  # a proxy, so compare its layers with ==, and use it in no other thread
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setMinimumWidth(DOCK_WIDTH - 20)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setWidget(QWidget())
        self.column = stack(self.widget())
        self.column.setContentsMargins(6, 6, 6, 6)

    def add(self, *parts: QWidget) -> None:
        for part in parts:
            self.column.addWidget(part)

    def changeEvent(self, event: QEvent) -> None:
        """napari closes a widget by taking it from its parent, after which it would live on unseen."""
        super().changeEvent(event)
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.deleteLater()

    def sizeHint(self) -> QSize:
        return QSize(DOCK_WIDTH, 2000)  # napari gives a dock no more height than it asks for
