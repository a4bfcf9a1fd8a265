from napari._app_model import get_app_model
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QListView,
    QSlider,
    QTabBar,
    QTableView,
    QTextEdit,
)

from napari_msdamil.gui.launch import PLUGIN, dock
from napari_msdamil.gui.workspace import TABS, TITLE, workspace_of

CONTROLS = (
    *(QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QListView),
    *(QTextEdit, QSlider, QTabBar, QTableView),
)
COMPOSITES = (QAbstractSpinBox, QComboBox, QTabBar, QTableView)


def has_tooltip(control):
    """A part of a combo box, for one, shows the tooltip of the whole."""
    whole = control
    while whole is not None and not isinstance(whole, COMPOSITES):
        whole = whole.parentWidget()
    if isinstance(whole, QTabBar):
        return all(map(whole.tabToolTip, range(whole.count())))
    return bool(control.toolTip() or (control.parentWidget() if whole is None else whole).toolTip())


def test_every_menu_entry_raises_its_tab_in_one_dock_that_fits_and_explains_itself(viewer, qtbot):
    for name in ("Review", *TABS, "Train"):
        get_app_model().commands.execute_command(f"{PLUGIN}.{name.lower()}").result()
        qtbot.waitUntil(lambda: list(viewer.window.dock_widgets) == [TITLE])
        workspace = workspace_of(viewer)
        assert workspace.tabs.tabText(workspace.tabs.currentIndex()) == name
    for name in TABS:
        tab = dock(viewer, name)
        QApplication.processEvents()
        assert viewer.window.geometry()[2:] == (1366, 728)
        assert tab.scroll.verticalScrollBar().maximum() == tab.scroll.horizontalScrollBar().maximum() == 0, (
            name
        )
        hints = " ".join(each.text() for each in tab.findChildren(QLabel) if each.isVisibleTo(tab))
        assert "Add slides" in hints or "Open a slide" in hints, name
    assert [each for each in workspace.findChildren(CONTROLS) if not has_tooltip(each)] == []
