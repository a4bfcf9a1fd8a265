"""The Train widget's table of slides, and the ways to fill, edit and save it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QModelIndex, Signal
from qtpy.QtWidgets import QFileDialog, QHeaderView, QInputDialog, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import gather
from napari_msdamil.cohort.names import folded, unify
from napari_msdamil.cohort.splits import patients_per_class
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.chooser import typed_mpp
from napari_msdamil.gui.common.controls import Text, button, counted, menu_button, row, stack
from napari_msdamil.gui.common.sources import TABLE_FILES, slide_sources
from napari_msdamil.gui.common.table import Table
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.layers.regions import regions_layer, save_drawn_regions
from napari_msdamil.gui.layers.slides import bring_forward, record_of
from napari_msdamil.gui.train.case_model import EDITABLE, TITLES, CaseModel
from napari_msdamil.gui.train.cohort_draft import CohortDraft
from napari_msdamil.slides.slide import Slide, open_slide

MOST_CLASSES_LISTED = 8


class CohortPanel(QWidget):
    """`changed` fires when the chosen cases do: the selected rows, or all if none is selected."""

    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer, self.model, self.counts = viewer, CaseModel(), Text()
        self.table = Table(
            self.model,
            "Select the rows to train on. Double-click a cell to edit it, or a slide to open it.",
            (90, 76, 56, 40, 46, 30),
        )
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        sources = slide_sources(self, self.add) | {"The open slides": self._add_layers}
        edits = {f"Set {TITLES[field][0].lower()}…": partial(self._fill, field) for field in EDITABLE} | {
            "Open the slide": lambda: self.jobs.attempt(self._show_slide),
            "Draw regions, or take the selected Shapes layer": lambda: self.jobs.attempt(self._draw),
            "Forget regions": self._forget_regions,
            "Remove": lambda: self.model.remove(self.selected_rows()),
        }
        self.add_button = menu_button("Add slides", "A folder's subfolders become the labels.", sources)
        self.edit_button = menu_button("Selected rows", "Change all the selected rows at once.", edits)
        self.save_button = button("Save table…", "Write all rows as a cohort table.", self._save)
        self.jobs: JobPanel = JobPanel(self.add_button)
        self.draft = CohortDraft(self.model, self.jobs)
        buttons = row(self.add_button, self.edit_button, self.save_button)
        stack(self, buttons, self.table, self.counts, self.jobs, self.draft)
        self.model.refused.connect(self.jobs.error.setText)
        self.table.doubleClicked.connect(self._double_clicked)
        for signal in (
            self.model.modelReset,
            self.model.dataChanged,
            self.table.selectionModel().selectionChanged,
        ):
            signal.connect(self._update)
        self._update()

    def selected_rows(self) -> list[int]:
        ranges = self.table.selectionModel().selection()
        return sorted({index for each in ranges for index in range(each.top(), each.bottom() + 1)})

    def chosen(self) -> list[Case]:
        return [self.model.rows[index] for index in self.selected_rows()] or list(self.model.rows)

    def require(self) -> list[Case]:
        """Return the chosen cases, with the regions that are drawn on them now."""
        if not self.model.rows:
            raise InputError("Add slides first.")
        self._take_regions()
        return self.chosen()

    def add(self, paths: Sequence[PathLike]) -> None:
        """Add slides, folders of slides and cohort tables."""
        self.load(lambda progress: gather(paths))

    def load(self, find: Callable[[Progress], list[Case]]) -> None:
        def work(progress: Progress) -> list[Case]:
            return [
                replace(case, slide=case.slide.parent.resolve() / case.slide.name) for case in find(progress)
            ]

        self.jobs.run(work, self.model.merge)

    def _add_layers(self) -> None:
        records = filter(None, map(record_of, self._viewer.layers))
        if cases := [each.case or Case(each.slide.path, mpp=typed_mpp(each.slide)) for each in records]:
            self.load(lambda progress: cases)
        else:
            self.jobs.say("No slide is open.")

    def _fill(self, field: str) -> None:
        rows = self.selected_rows()
        text, accepted = QInputDialog.getText(self, TITLES[field][0], f"For the {len(rows)} selected rows:")
        if accepted:
            self.model.enter(rows, field, text)

    def _save(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save the table", "cohort.csv", TABLE_FILES)[0]:
            self.jobs.attempt(self._write, Path(path))

    def _write(self, path: Path) -> None:
        self._take_regions()
        cases, target = list(self.model.rows), path if path.suffix else path.with_suffix(".csv")
        self.jobs.run(  # the dialog has asked about replacing `path`, and no other
            lambda progress: write_cohort(cases, target, overwrite=target == path),
            lambda _: self._saved(cases, target),
        )

    def _saved(self, cases: list[Case], path: Path) -> None:
        self.jobs.say(f"Saved {path}")
        if cases == self.model.rows:
            self.draft.drop()

    def _double_clicked(self, index: QModelIndex) -> None:
        if index.column() == 0:
            self.jobs.attempt(self._show_slide)

    def _show_slide(self) -> Slide:
        case = self.chosen()[0]
        layer = bring_forward(self._viewer, slide := open_slide(case.slide, case.mpp))
        if record := record_of(layer):
            record.case = case
        if self._viewer.layers.selection.active != layer:
            self._viewer.layers.selection.active = layer
        return slide

    def _draw(self) -> None:
        selected = self._viewer.layers.selection.active
        regions_layer(self._viewer, self._show_slide(), selected)
        self.jobs.say("Draw around the tissue to train on. The shapes are taken when you press Train.")

    def _take_regions(self) -> None:
        for slide, path in save_drawn_regions(self._viewer).items():
            if rows := [at for at, case in enumerate(self.model.rows) if case.slide == slide]:
                self.model.put(rows, roi=path)

    def _forget_regions(self) -> None:
        self.model.put(self.selected_rows(), roi=None)
        self.jobs.say("To forget regions that are still drawn, delete their Shapes layer too.")

    def _update(self) -> None:
        self.edit_button.setEnabled(self.table.selectionModel().hasSelection())
        self.save_button.setEnabled(bool(self.model.rows))
        self.counts.setText(count_classes(self.chosen()))
        self.changed.emit()


def count_classes(cases: Sequence[Case]) -> str:
    if not cases:
        return "Add slides, each with a label and a patient. Or try File > Open Sample > MS-DA-MIL."
    if len(spellings := {case.label or "" for case in cases}) > len(set(map(folded, spellings))):
        cases = unify(cases)
    slides, patients = Counter(case.label for case in cases), patients_per_class(cases)
    lines = [
        f"{name}: {counted(slides[name], 'slide')} of {counted(n, 'patient')}" for name, n in patients.items()
    ]
    if len(lines) > MOST_CLASSES_LISTED:
        lines = [f"{len(lines):,} classes"]
    if slides[None]:
        lines.append(f"Left out, without a label: {slides[None]:,}. Double-click a cell to type.")
    if unknown := sum(1 for case in cases if case.label and not case.patient):
        lines.append(f"Without a patient: {unknown:,}")
    return "\n".join(lines)
