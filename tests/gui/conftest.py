import numpy as np
import pytest
from napari.utils._proxies import PublicOnlyProxy
from qtpy.QtCore import Qt

from napari_msdamil.core.triton import load_triton_apart
from napari_msdamil.gui.common.job import stop_jobs
from napari_msdamil.gui.launch import dock, has_display
from napari_msdamil.gui.workspace import workspace_of
from napari_msdamil.slides.writer import write_slide


@pytest.fixture(scope="session")
def qapp_args():
    if not has_display():
        pytest.skip("these tests open a real window: run them under xvfb-run")
    return ["napari"]


@pytest.fixture
def viewer(qapp, make_napari_viewer):
    """A real napari window, as large as a small laptop's screen."""
    made = make_napari_viewer(show=True)
    made.window.resize(1366, 728)
    load_triton_apart()  # for the fixtures and later tests that import timm themselves
    yield made
    stop_jobs()


@pytest.fixture
def workspace(viewer):
    """It gets the viewer behind a proxy, as from napari's menu."""
    return workspace_of(PublicOnlyProxy(viewer))


@pytest.fixture
def session(workspace):
    return workspace.session


@pytest.fixture
def table(workspace):
    return workspace.table


@pytest.fixture
def cells(table, qtbot):
    """Wait for the table, and return what one of its columns shows."""

    def read(name, page=table):
        qtbot.wait(1)
        qtbot.waitUntil(lambda: not page.reader.busy, timeout=60_000)
        column = page.model.names.index(name)
        return [page.model.index(row, column).data() for row in range(page.model.rowCount())]

    return read


@pytest.fixture
def add_cases(workspace):
    """Put cases in the study, as Add slides does."""

    def add(cases):
        added = workspace.session.cohort.add(cases)
        workspace.session.cases_edited()
        return added

    return add


@pytest.fixture
def quick_train(viewer, workspace, tiny_encoder):
    """Open the Train widget, set to train in seconds."""

    def open_widget():
        widget = dock(viewer, "Train")
        quick = {"encoder": tiny_encoder, "folds": 3, "epochs": 3, "augment": 0, "normalise": False}
        for name, value in quick.items():
            widget.form.fields[name].value = value
        return widget

    return open_widget


@pytest.fixture
def press(qtbot):
    """Click a button with the mouse, then wait until the job panel, if one is given, is idle."""

    def click(button, jobs=None):
        assert button.isEnabled()
        qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        if jobs is not None:
            qtbot.waitUntil(lambda: not jobs.busy, timeout=300_000)

    return click


@pytest.fixture
def click_row(qtbot):
    def click(table, row, modifier=Qt.KeyboardModifier.NoModifier):
        table.scrollTo(index := table.model().index(row, int(table.isColumnHidden(0))))
        place = table.visualRect(index).center()
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, modifier, place)

    return click


@pytest.fixture
def pink_slide(tmp_path):
    """Write an even pink slide, and return its path."""

    def write(name="pink.tif", mpp=0.5, shape=(600, 800)):
        return write_slide(tmp_path / name, np.full((*shape, 3), (230, 150, 200), np.uint8), mpp)

    return write


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keep the default study and settings out of the user's own folder."""
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def choose():
    """Choose the entry of a button's menu that starts with some text."""

    def trigger(button, text):
        button.menu().aboutToShow.emit()
        next(action for action in button.menu().actions() if action.text().startswith(text)).trigger()

    return trigger
