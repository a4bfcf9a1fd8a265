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

from napari_msdamil.gui.launch import WIDGETS, dock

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


def test_every_dock_fits_a_small_screen_explains_itself_and_says_what_to_do(viewer):
    widgets = {name: dock(viewer, name) for name in WIDGETS}
    for theme in ("light", "dark"):
        viewer.theme = theme
        for name, widget in widgets.items():
            dock(viewer, name)
            QApplication.processEvents()
            assert viewer.window.geometry()[2:] == (1366, 728)
            need = widget.widget().minimumSizeHint()
            assert need.width() <= widget.minimumWidth() and need.height() <= widget.height(), name
    for name, widget in widgets.items():
        assert [each for each in widget.findChildren(CONTROLS) if not has_tooltip(each)] == [], name
        hints = " ".join(each.text() for each in widget.findChildren(QLabel) if each.isVisibleTo(widget))
        assert "Add slides" in hints or "Open a slide" in hints, name
