"""The window in which a study's models stand side by side."""

from qtpy.QtWidgets import QWidget

from napari_msdamil.cohort.tcga import shortened
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.evaluation.metrics.table import TITLES
from napari_msdamil.gui.common.controls import Dialog, Text, button, combo, counted, row
from napari_msdamil.gui.common.table import TextTable
from napari_msdamil.gui.session import Session
from napari_msdamil.workflows.evaluate.comparison import ModelComparison

HINT = "Click a row to list the slides on which it and {} disagree."


class ComparisonDialog(Dialog):
    """It stays open beside the viewer, which shows the slide that is clicked."""

    def __init__(self, comparison: ModelComparison, session: Session, parent: QWidget) -> None:
        super().__init__(parent, f"Compare models. {comparison.group}", [session.cohort_opened])
        self._comparison = comparison
        self._session = session
        self._names = list(comparison.figures)
        self._listed: list[int] = []
        self.reference = combo("Each row's difference is from this one, on the same resamples of patients.")
        self.reference.addItems(self._names)
        self.models = TextTable("An interval that holds 0 shows no difference between two models.")
        self.caption = Text()
        self.slides = TextTable("Click a slide to open it. The widest disagreement is first.")
        self.notes = Text("\n".join(comparison.notes))
        parts = Text(comparison.heading), self.models, row("Compare with", self.reference), self.caption
        self.add(*parts, self.slides, self.notes)
        if external := comparison.external:
            self.external_button = button(
                "Patients outside the training cohort…",
                "They are compared by themselves.",
                lambda: ComparisonDialog(external, session, parent).show(),
            )
            self.add(self.external_button)
        self.reference.currentIndexChanged.connect(self._fill_models)
        self.models.itemSelectionChanged.connect(self._list_slides)
        self.slides.itemSelectionChanged.connect(self._open_slide)
        self._fill_models()
        self.resize(min(self.models.horizontalHeader().length() + 40, 1300), 440)

    def _fill_models(self) -> None:
        comparison = self._comparison
        reference = self.reference.currentText()
        table = comparison.table()
        rows = [
            [name, main, "" if name == reference else comparison.difference(name, reference), *others]
            for name, main, *others in table.rows
        ]
        difference = f"Difference in {TITLES[comparison.metrics[0]]}"
        self.models.fill([*table.header[:2], difference, *table.header[2:]], rows)
        self.models.fit_height()
        self._list_slides()

    def _list_slides(self) -> None:
        reference = self.reference.currentText()
        name = self._names[self.models.currentRow()] if self.models.selectedItems() else reference
        self._listed = self._comparison.disagreeing(name, reference)
        rows = self._comparison.disagreements(name, reference).fillna("")
        rows["slide"] = [shortened(self._comparison.cases[at].slide.name) for at in self._listed]
        self.slides.fill(["Slide", "Patient", "Label", name, reference], rows.to_numpy().tolist())
        self.slides.horizontalHeader().setVisible(name != reference)
        disagree = f"{name} and {reference} disagree on {counted(len(rows), 'slide')}."
        self.caption.setText(HINT.format(reference) if name == reference else disagree)

    def _open_slide(self) -> None:
        if self.slides.selectedItems():
            key = self._comparison.cases[self._listed[self.slides.currentRow()]].key
            try:
                for case in (case for case in self._session.cases if case.key == key):
                    self._session.show_case(case)
            except InputError as error:
                self._session.failed.emit(explain(error))
