"""The board's pages: the patterns, similar patches, and what a rule would leave out."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QLabel, QLineEdit, QPushButton, QSlider, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.colours import pattern_colour
from napari_msdamil.gui.common.controls import WARNING_STYLE, Text, button, row, tip
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.gui.patterns.page import Page

if TYPE_CHECKING:
    from napari_msdamil.workflows.patterns.find import Pattern, Patterns
    from napari_msdamil.workflows.patterns.index import Example
    from napari_msdamil.workflows.patterns.selection import Selection
    from napari_msdamil.workflows.patterns.similar import Matches

LONGEST_NAME = 60
MOST_NOTES = 3
IN_VIEW = "You are choosing this with the cohort in view, so confirm the new model's figures on new patients."


def _title(text: str, *buttons: QPushButton) -> QWidget:
    title = Text(text)
    title.setStyleSheet("font-size: 15px; font-weight: bold")
    made = row(title, *buttons)
    made.layout().setStretch(0, 1)
    return made


def _back(pressed: Callable[[], object]) -> QPushButton:
    return button("All patterns", "Go back to the patterns.", pressed)


class PatternsPage(Page):
    renamed = Signal(object, str)
    ignore_wanted = Signal(object)

    def __init__(self, patterns: "Patterns") -> None:
        super().__init__(patterns)
        self.names: list[QLineEdit] = []
        self.ignore_buttons: list[QPushButton] = []
        slides = len(patterns.cohort.scans)
        self.head.addWidget(_title(f"What the model learnt from {slides:,} slides"))
        about = f"The first moves the held-out answers most. {patterns.about_pictures()}"
        self.head.addWidget(Text("\n".join([about, *patterns.notes()[:MOST_NOTES]])))
        for pattern in patterns:
            self._add(pattern)
        self.body.addStretch()

    def start(self) -> None:
        self.draw([each.examples for each in self.patterns], list(self.patterns.shares.T))

    def show_names(self) -> None:
        for pattern, name in zip(self.patterns, self.names, strict=True):
            if not name.isModified():
                name.setText(pattern.name)

    def _add(self, pattern: "Pattern") -> None:
        number = QLabel(str(pattern.number), alignment=Qt.AlignmentFlag.AlignCenter, minimumWidth=26)
        number.setStyleSheet(f"border-left: 10px solid {pattern_colour(pattern.number)}; font-weight: bold")
        name = QLineEdit(pattern.name, placeholderText="Name this pattern", maxLength=LONGEST_NAME)
        name.setToolTip(tip("The study keeps the name, and no model does."))
        name.editingFinished.connect(partial(self._edited, pattern, name))
        ignore = button(
            "Ignore…",
            "See what would be left out with this tissue.",
            partial(self.ignore_wanted.emit, pattern),
        )
        self.names.append(name)
        self.ignore_buttons.append(ignore)
        self.body.addWidget(row(number, name, ignore))
        self.body.addWidget(Text(pattern.facts()))
        if pattern.follows_site:
            self.body.addWidget(warning := Text(pattern.site_warning()))
            warning.setStyleSheet(WARNING_STYLE)
        self.body.addWidget(row(self.new_strip(), self.new_plot()))
        self.body.addSpacing(8)

    def _edited(self, pattern: "Pattern", name: QLineEdit) -> None:
        name.setModified(False)
        if name.text() != pattern.name:
            self.renamed.emit(pattern, name.text())


class SimilarPage(Page):
    def __init__(
        self,
        patterns: "Patterns",
        matches: "Matches",
        back: Callable[[], object],
        ignore: Callable[[], object],
    ) -> None:
        super().__init__(patterns)
        self.matches = matches
        self.ignore_button = button("Ignore tissue like this…", "See what would be left out.", ignore)
        self.head.addWidget(_title("Similar patches", self.ignore_button, _back(back)))
        labels = Counter(each.label or "no label" for each in matches)
        counts = ", ".join(f"{label} {count}" for label, count in labels.most_common())
        about = Text(
            f"You chose this patch. Below are the {len(matches)} most like it, a few from each patient."
            f"\n\nTheir slides' labels: {counts}.\n\n{patterns.about_pictures()}"
        )
        self.body.addWidget(chosen := row(self.new_strip(), about))
        chosen.layout().setStretch(1, 1)
        self.body.addWidget(self.new_strip(wraps=True))
        self.body.addStretch()

    def start(self) -> None:
        self.draw([[self.matches.wanted], self.matches])


class IgnorePage(Page):
    changed = Signal()

    def __init__(
        self,
        patterns: "Patterns",
        selection: "Selection",
        name: str,
        back: Callable[[], object],
        train: Callable[[], object],
    ) -> None:
        super().__init__(patterns)
        self.selection = selection
        self.name = QLineEdit(name, placeholderText="What is it?", maxLength=LONGEST_NAME)
        self.name.setToolTip(tip("The name of the rule in this study."))
        self.reach = QSlider(Qt.Orientation.Horizontal, maximum=100, value=round(100 * selection.reach))
        self.reach.setToolTip(
            tip("Widen it until none of this tissue is among the patches that are only just kept.")
        )
        self.summary = Text()
        self.train_button = button(
            "Ignore and train again", "Train the same model without this tissue.", train
        )
        self._counter = QuietJobs(self, self.error.setText)
        self._soon = QTimer(self, singleShot=True, interval=120, timeout=self.start)
        self.reach.valueChanged.connect(self._moved)
        for part in (
            _title("What would be left out", self.train_button, _back(back)),
            row("Name", self.name, "Narrower", self.reach, "Wider"),
            self.summary,
            Text(IN_VIEW),
        ):
            self.head.addWidget(part)
        self._titles = [Text(), Text(), Text()]
        for at, title in enumerate(self._titles):
            title.setStyleSheet("font-weight: bold")
            self.body.addWidget(title)
            self.body.addWidget(self.new_strip() if at else row(self.new_strip(), self.new_plot()))
        self.body.addStretch()

    def start(self) -> None:
        self._counter.run(partial(_counted, self.selection), self._show)

    def _moved(self, value: int) -> None:
        self.selection = self.selection.with_reach(value / 100)
        self._soon.start()

    def _show(self, counted: tuple["Selection", str, dict[str, list["Example"]]]) -> None:
        selection, summary, galleries = counted
        self.summary.setText(summary)
        for label, title in zip(self._titles, galleries, strict=True):
            label.setText(title)
        self.draw(list(galleries.values()), [selection.shares])
        self.changed.emit()


def _counted(
    selection: "Selection", progress: Progress
) -> tuple["Selection", str, dict[str, list["Example"]]]:
    return selection, selection.summary(), selection.galleries()
