"""The Patterns tab: see what a model learnt, find similar tissue, and train again without some."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QFileDialog

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import tidy
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.canvas.board import Board
from napari_msdamil.gui.common.controls import Text, button, row
from napari_msdamil.gui.common.library import about_model, dated
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.patterns import work
from napari_msdamil.gui.patterns.on_slide import OnSlide
from napari_msdamil.gui.patterns.pages import IgnorePage, PatternsPage, SimilarPage
from napari_msdamil.gui.patterns.rules import RulesPanel
from napari_msdamil.gui.patterns.work import Place
from napari_msdamil.gui.session import Session
from napari_msdamil.slides.identity import file_state

if TYPE_CHECKING:
    from napari_msdamil.workflows.patterns.find import Pattern, Patterns
    from napari_msdamil.workflows.patterns.index import Example
    from napari_msdamil.workflows.patterns.selection import Selection
    from napari_msdamil.workflows.patterns.similar import Matches

ABOUT = "See which tissue the model relies on across the cohort, and tell it to ignore an artefact."
HINT = "Open a slide and click a patch, to look for tissue like it."
CATCH_UP_MS = 1000
PATCHES_ACROSS = 4


class PatternsWidget(Tab):
    """The patterns belong to one model and one state of the cohort, and go when either changes."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.patterns: Patterns | None = None
        self._made_from: object = None
        self._shared: object = None
        self.board = Board(self.viewer, self)
        self.home: PatternsPage | None = None
        self.front: SimilarPage | IgnorePage | None = None
        self.on_slide = OnSlide(session)
        self.rules = RulesPanel(session, self.jobs)
        self.show_button = button(
            "Show the patterns", "Group the cohort's tissue into patterns.", self.show_patterns
        )
        self.slide_button = button(
            "Show the slide", "See the patterns on the open slide.", partial(self._cover, False)
        )
        self.save_button = button("Save…", "Write the patterns as two tables and one page.", self._save)
        self.similar_button = button(
            "Find similar", "Show the cohort's most similar patches.", self.find_similar
        )
        self.ignore_button = button(
            "Ignore tissue like this…", "See what would be left out.", self.ignore_similar
        )
        self.jobs.locked = [
            row(self.show_button, self.slide_button, self.save_button),
            row(self.similar_button, self.ignore_button),
        ]
        self.add(Text(ABOUT), self.jobs.locked[0], self.rules, self.on_slide, Text(HINT), self.jobs.locked[1])
        self.column.addStretch()
        self.on_slide.picked.connect(self._update)
        for signal in (session.model_changed, session.cases_changed):
            signal.connect(self._check)
        session.slide_changed.connect(self._slide_changed)
        QTimer(self, interval=CATCH_UP_MS, timeout=partial(self.jobs.attempt, self._catch_up)).start()
        self._update()

    def show_patterns(self) -> None:
        self._with_patterns(self._back)

    def find_similar(self, place: Place | None = None) -> None:
        self._with_matches(place, self._show_similar)

    def ignore_similar(self, place: Place | None = None) -> None:
        self._with_matches(place, self._ignore_matches)

    def showEvent(self, event: QEvent) -> None:
        if not event.spontaneous():  # else the window was only minimised
            self._check()
            self._cover(self.session.slide is None or self.front is not None)

    def _inputs(self) -> tuple[str | None, list[Case], list[str]]:
        """Return the model, the cases that it was trained on or else all, and their corrected tissue."""
        session = self.session
        if (results := session.results) is None or session.model not in session.library.models:
            return None, [], []
        model = about_model(session.library.model_folder(session.require_model())).fingerprint
        trained_on = results.training(model).items
        cases = session.cohort.corrected_cases
        corrections = [*map(file_state, session.cohort.corrections.glob("*.png"))]
        return model, [case for case in cases if case.key in trained_on] or cases, corrections

    def _check(self) -> None:
        self.jobs.attempt(self._catch_up)
        if self.patterns is not None:
            self.jobs.attempt(self._drop_if_outdated)

    def _drop_if_outdated(self) -> None:
        if self._inputs() != self._made_from:
            self.patterns = None
            self.on_slide.show_patterns(None)
            self._turn(None)

    def _catch_up(self) -> None:
        """Show the names and rules that any window has kept."""
        library = self.session.library
        if (shared := (library.path, library.shared)) != self._shared:
            self._shared = shared
            self.rules.refresh()
            if self.patterns is not None and (page := self.home):
                self.patterns.take_names(library)
                page.show_names()
                self.on_slide.draw()

    def _with_patterns(self, then: Callable[[], object]) -> None:
        def start() -> None:
            session = self.session
            name = session.require_model()
            inputs = self._inputs()
            if not (cases := inputs[1]):
                raise InputError("Add the model's slides to the study first.")
            job = partial(work.find, session.library, name, cases, session.importing)
            self.jobs.run(job, partial(self._found, inputs, then))

        self._check()
        self.jobs.attempt(start if self.patterns is None else then)

    def _found(self, made_from: object, then: Callable[[], object], patterns: "Patterns") -> None:
        if made_from != self._inputs():
            return self._with_patterns(then)
        self.patterns = patterns
        self._made_from = made_from
        page = PatternsPage(patterns)
        page.chosen.connect(partial(self.jobs.attempt, self._open))
        page.renamed.connect(partial(self.jobs.attempt, self._rename))
        page.ignore_wanted.connect(self._ignore_pattern)
        self._set_pages(page, None)
        page.start()
        self.on_slide.show_patterns(patterns)
        then()

    def _with_matches(self, place: Place | None, then: Callable[["Matches"], object]) -> None:
        def search(place: Place) -> None:
            assert self.patterns is not None
            self.jobs.run(partial(work.similar, self.patterns, place), then)

        if place := place or self.on_slide.place:
            self._with_patterns(partial(search, place))

    def _set_pages(self, home: PatternsPage | None, front: SimilarPage | IgnorePage | None) -> None:
        for old in (self.home, self.front):
            if old is not None and old not in (home, front):
                old.hide()
                old.deleteLater()
        self.home = home
        self.front = front
        for page in filter(None, (home, front)):
            self.board.layout().addWidget(page)
            page.setVisible(page is (front or home))

    def _turn(self, page: SimilarPage | IgnorePage | None) -> None:
        self._set_pages(self.home if self.patterns else None, page)
        self.on_slide.show_selection(None)
        self._cover(True)
        if page:
            page.chosen.connect(partial(self.jobs.attempt, self._open))
            page.start()

    def _back(self) -> None:
        """From a slide, go back to the page that led there. From any other page, go to the patterns."""
        self._turn(None) if self.board.isVisible() else self._cover(True)

    def _cover(self, is_wanted: bool) -> None:
        self.board.cover(is_wanted and self.home is not None)
        self._update()

    def _slide_changed(self) -> None:
        self._cover(self.session.slide is None)

    def _update(self) -> None:
        is_away = self.front is not None and self.board.isHidden()
        self.show_button.setText("Back to the patches" if is_away else "Show the patterns")
        self.slide_button.setEnabled(self.session.slide is not None and not self.board.isHidden())
        self.save_button.setEnabled(self.patterns is not None)
        for each in (self.similar_button, self.ignore_button):
            each.setEnabled(self.on_slide.place is not None)

    def _open(self, example: "Example") -> None:
        if not ((shown := self.session.shown) and shown.case.key == example.case.key):
            self.session.show_case(example.case)
        self._cover(False)
        camera = self.viewer.scene.camera
        camera.center = example.position
        camera.zoom = min(self.viewer.canvas.size) / (PATCHES_ACROSS * example.side)
        self.on_slide.pick(Place(example.case, example.position))

    def _rename(self, pattern: "Pattern", name: str) -> None:
        pattern.rename(name, self.session.library)
        self._catch_up()

    def _show_similar(self, matches: "Matches") -> None:
        if self.patterns:
            self._turn(
                SimilarPage(self.patterns, matches, self._back, partial(self._ignore_matches, matches))
            )

    def _ignore_matches(self, matches: "Matches") -> None:
        self._ignore(lambda progress: matches.selection, "")

    def _ignore_pattern(self, pattern: "Pattern") -> None:
        self._ignore(lambda progress: pattern.selection, pattern.title)

    def _ignore(self, select: Callable[[Progress], "Selection"], name: str) -> None:
        def show(selection: "Selection") -> None:
            if self.patterns:
                page = IgnorePage(
                    self.patterns, selection, name, self._back, partial(self.jobs.attempt, self._retrain)
                )
                page.changed.connect(lambda: self.on_slide.show_selection(page.selection))
                self._turn(page)

        if not self.jobs.busy:
            self.jobs.run(select, show)

    def _retrain(self) -> None:
        if self.jobs.busy or not isinstance(page := self.front, IgnorePage):
            return
        session = self.session
        title = tidy(page.name.text()) or "chosen tissue"
        job = partial(
            work.retrain, session.library, session.require_model(), page.selection, title, session.importing
        )
        self.jobs.run(job, self._retrained)

    def _retrained(self, done: tuple[str, str]) -> None:
        name, failures = done
        self.session.choose_model(name)
        self.show_patterns()
        self.jobs.error.setText(failures)

    def _save(self) -> None:
        if (patterns := self.patterns) and (
            folder := QFileDialog.getExistingDirectory(self, "Save the patterns in")
        ):
            self.jobs.run(
                partial(work.save, patterns, dated(Path(folder), "patterns")),
                lambda page: self.jobs.say(f"Saved {page}"),
            )
