"""The choice of the session's slide, which asks for the µm/px of a slide that lacks it."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QLineEdit, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.files import PathLike
from napari_msdamil.gui.common.controls import Text, button, combo, row, stack, tip
from napari_msdamil.gui.common.sources import SLIDE_FILES, parse_mpp
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import OpenCase, Session, typed_mpp
from napari_msdamil.slides.slide import open_slide


class SlideChooser(QWidget):
    def __init__(self, session: Session, jobs: JobPanel, table_button: QWidget) -> None:
        super().__init__()
        self._session = session
        self._jobs = jobs
        self._choices: list[OpenCase | Case] = []
        self.combo = combo("The slides that you have opened, and those of the study.")
        self.combo.setPlaceholderText("None: open one")
        self.combo.setStyleSheet("combobox-popup: 0")  # a short list that scrolls, however many slides
        self.open_button = button("Open…", "Open a slide file.", self._browse)
        self.hint = Text()
        self.mpp = QLineEdit()
        self.mpp.setToolTip(tip("The width of one pixel at full resolution, from the scanner's settings."))
        self.mpp_button = button("Set", "Use this µm/px for the slide.", self._set_mpp)
        self._mpp_row = row("µm/px", self.mpp, self.mpp_button, header=True)
        stack(
            self,
            row("Slide", self.combo, self.open_button, table_button, header=True),
            self.hint,
            self._mpp_row,
        )
        self.mpp.editingFinished.connect(self._set_mpp)
        self.combo.activated.connect(self._picked)
        session.cases_changed.connect(self._refresh)
        session.slide_changed.connect(self._refresh)
        self._refresh()

    def open(self, path: PathLike) -> None:
        self._jobs.attempt(lambda: self._session.show(self._session.opened(open_slide(path))))

    def _browse(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a slide", "", SLIDE_FILES)[0]:
            self.open(Path(path))

    def _picked(self, index: int) -> None:
        choice = self._choices[index]
        self._jobs.attempt(
            self._session.show_case if isinstance(choice, Case) else self._session.show, choice
        )
        self._refresh()

    def _set_mpp(self) -> None:
        if text := self.mpp.text().strip():
            self._jobs.attempt(lambda: self._session.set_mpp(parse_mpp(text)))

    def _refresh(self) -> None:
        shown = self._session.shown
        self._choices = [*self._session.loose.values(), *self._session.cases]
        cases = [each if isinstance(each, Case) else each.case for each in self._choices]
        self.combo.clear()
        self.combo.addItems([case.slide.name for case in cases])
        places = (at for at, case in enumerate(cases) if shown and case.slide == shown.case.slide)
        self.combo.setCurrentIndex(next(places, -1))
        slide = self._session.slide
        lacks_mpp = slide is not None and slide.source.brightfield and slide.mpp is None
        typed = typed_mpp(slide) if slide else None
        self.hint.setText("The file states no usable µm/px. Please enter it." * lacks_mpp)
        self.mpp.clear()
        self.mpp.setPlaceholderText(f"now {typed:g}" if typed else "about 0.25 at 40x, 0.5 at 20x")
        self._mpp_row.setVisible(lacks_mpp or typed is not None)
