"""`Workspace`: the plugin's one dock, whose tabs share a `Session`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QEvent, QSize, QTimer
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QWidget

from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.gui.canvas.maps import CanvasMaps
from napari_msdamil.gui.common.controls import stack, tip
from napari_msdamil.gui.common.folders import holds_results
from napari_msdamil.gui.common.library import recall
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.common.worker import JobPanel, is_working
from napari_msdamil.gui.compare.widget import CompareWidget
from napari_msdamil.gui.header.models import ModelChooser
from napari_msdamil.gui.header.slides import SlideChooser
from napari_msdamil.gui.header.study import StudyChooser
from napari_msdamil.gui.layers.follower import LayerFollower
from napari_msdamil.gui.layers.slides import slide_of
from napari_msdamil.gui.patterns.widget import PatternsWidget
from napari_msdamil.gui.patterns.work import Place
from napari_msdamil.gui.predict.widget import PredictWidget
from napari_msdamil.gui.review.widget import ReviewWidget
from napari_msdamil.gui.segment.widget import SegmentWidget
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.table.page import TablePage
from napari_msdamil.gui.train.widget import TrainWidget
from napari_msdamil.slides.spots import Spot
from napari_msdamil.storage.layout import MODEL_FILE, is_study
from napari_msdamil.storage.study import open_study

TITLE = "MS-DA-MIL"
WIDTH = 390
CATCH_UP_MS = 1000
TABS = {
    "Train": "Choose slides and labels, and train or evaluate a model.",
    "Patterns": "See what the model learnt across the cohort, and tell it what to ignore.",
    "Predict": "Score the slide, and read its maps.",
    "Segment": "Find and correct the tissue, tumor and stroma.",
    "IHC": "Align an IHC section, count its marker, and see whether the maps lie where it is.",
    "Review": "Step through the cases, judge them and correct their labels.",
}


class Workspace(QWidget):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.session = session = Session(viewer)
        for signal in (session.cases_changed, session.model_changed, session.slide_changed):
            signal.connect(self._clear_errors)
        session.cohort_opened.connect(self._clear_messages)
        self.layers = LayerFollower(session, self)  # before the tabs, which so find them up to date
        self.canvas = CanvasMaps(session, self)
        self.jobs = JobPanel()
        self.studies = StudyChooser(session, self.jobs, self._require_idle)
        self.models = ModelChooser(session, self.jobs, self._require_idle)
        self.table = TablePage(session, self)
        self.slides = SlideChooser(session, self.jobs, self.table.toggle)
        self.train = TrainWidget(session)
        self.patterns = PatternsWidget(session)
        self.predict = PredictWidget(session, self.layers.regions)
        self.segment = SegmentWidget(session)
        self.ihc = CompareWidget(session)
        self.review = ReviewWidget(session, self.table)
        self.tabs = QTabWidget()
        for name, tooltip in TABS.items():
            self.tabs.setTabToolTip(self.tabs.addTab(getattr(self, name.lower()), name), tip(tooltip))
        column = stack(self, self.studies, self.models, self.slides, self.jobs, self.tabs)
        column.setContentsMargins(4, 2, 4, 2)
        column.setSpacing(3)
        self.setMinimumWidth(WIDTH - 10)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setAcceptDrops(True)
        self.train.predict_button.clicked.connect(lambda: self.show_tab("Predict"))
        self.train.patterns_button.clicked.connect(lambda: self.show_tab("Patterns").show_patterns())
        self.patterns.rules.changed.connect(self.train.ignoring.setText)
        for gallery in (self.predict.inspector.gallery, self.review.inspector.gallery):
            gallery.similar_wanted.connect(partial(self._ask_patterns, self.patterns.find_similar))
            gallery.ignore_wanted.connect(partial(self._ask_patterns, self.patterns.ignore_similar))
        for each in (self.train.review_button, self.predict.rows_button):
            each.clicked.connect(lambda: self.show_tab("Review").predict_all())
        self.table.edits.regions_wanted.connect(lambda: self.jobs.attempt(self.layers.regions.draw))
        self.tabs.currentChanged.connect(self.table.reader.rebuild)  # for the patterns' shares
        self.tabs.currentChanged.connect(self._leave_table)
        self.tabs.currentChanged.connect(lambda index: session.remember(tab=self.tabs.tabText(index)))
        session.cohort_opened.connect(self._restore_tab)
        session.reader_changed.connect(self._hide_if_blind)
        session.failed.connect(self._show_error)
        self._others = QTimer(self, interval=CATCH_UP_MS, timeout=self._catch_up)
        self._others.start()
        self._hide_if_blind()

    def show_tab(self, name: str) -> Tab:
        self.tabs.setCurrentIndex(list(TABS).index("Review" if self.session.blind else name))
        return self.tabs.currentWidget()

    def resume(self) -> None:
        """Open the study that was open last, unless the user has come with slides that are not in it."""
        if is_study(last := recall("window", dict).get("study") or self.session.default.path):
            self.jobs.attempt(self._resume, Path(last))

    def take(self, paths: list[Path]) -> None:
        """Open or add whatever was dropped on the dock."""
        first = paths[0]
        if (first / MODEL_FILE).is_file():
            self.models.add(first)
        elif is_study(first) or holds_results(first):
            self.studies.open(first)
        else:
            self.show_tab("Train")
            self.train.cohort.add(paths)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        self.jobs.attempt(self.take, paths)

    def changeEvent(self, event: QEvent) -> None:
        """napari closes a widget by taking it from its parent, after which it would live on unseen."""
        super().changeEvent(event)
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.deleteLater()

    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 2000)  # napari gives a dock no more height than it asks for

    def _ask_patterns(self, ask: Callable[[Place], None], spot: Spot) -> None:
        self.show_tab("Patterns")
        if (shown := self.session.shown) and not self.patterns.jobs.busy:
            ask(Place(shown.case, spot.centre, spot.side))

    def _leave_table(self) -> None:
        """The other tabs work on the slide."""
        if self.tabs.currentWidget() not in (self.train, self.review):
            self.table.give_way()

    def _resume(self, folder: Path) -> None:
        slides = list(filter(None, map(slide_of, self.session.viewer.layers)))
        if all(map(open_study(folder).case_of, slides)):
            self.studies.open(folder)

    def _require_idle(self) -> None:
        if is_working(self):
            raise InputError("Wait for the running work to end, or cancel it.")

    def _restore_tab(self) -> None:
        name = self.session.state.get("tab") if self.session.study else "Review"
        if name in TABS:
            self.show_tab(name)

    def _catch_up(self) -> None:
        try:
            self.session.catch_up()
        except (InputError, OSError) as error:
            self._show_error(explain(error))

    def _hide_if_blind(self) -> None:
        """The other tabs show labels and answers."""
        if self.session.blind:
            self.show_tab("Review")
        for index, name in enumerate(TABS):
            self.tabs.setTabEnabled(index, name == "Review" or not self.session.blind)
        self.models.setVisible(not self.session.blind)

    def _clear_messages(self) -> None:
        for panel in (*self.findChildren(JobPanel), self.table.jobs):
            panel.say("")

    def _show_error(self, message: str) -> None:
        self.jobs.error.setText(message)

    def _clear_errors(self) -> None:
        """An error was about the cases, the model or the slide as they were."""
        for panel in (*self.findChildren(JobPanel), self.table.jobs):
            panel.forget_error()


def workspace_of(viewer: Viewer) -> Workspace:
    """Return the window's workspace, opened if need be, and in front."""
    if (workspace := viewer.window.main_menu.window().findChild(Workspace)) is None:
        viewer.window.add_dock_widget(workspace := Workspace(viewer), name=TITLE, tabify=True)
    workspace.parentWidget().show()
    workspace.parentWidget().raise_()
    return workspace


class _MenuEntry(QWidget):
    """napari's Plugins menu can only add docks. So each entry is a dock that raises its tab, and goes."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self._viewer = napari_viewer
        QTimer.singleShot(0, self._raise_tab)

    def _raise_tab(self) -> None:
        self._viewer.window.remove_dock_widget(self)
        is_new = TITLE not in self._viewer.window.dock_widgets
        workspace = workspace_of(self._viewer)
        if is_new:
            workspace.resume()
        workspace.show_tab(type(self).__name__)
        self.deleteLater()


class Train(_MenuEntry): ...


class Patterns(_MenuEntry): ...


class Predict(_MenuEntry): ...


class Segment(_MenuEntry): ...


class IHC(_MenuEntry): ...


class Review(_MenuEntry): ...
