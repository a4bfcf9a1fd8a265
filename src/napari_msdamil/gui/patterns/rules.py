"""The tissue that a study ignores, and the figures of a model before and after."""

from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.evaluation.metrics.summary import main_figure, whom
from napari_msdamil.gui.common.controls import Menu, Text, counted, menu_button, row, stack
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session
from napari_msdamil.methods.patterns.rule import Rule
from napari_msdamil.storage.models.facts import opened_facts
from napari_msdamil.storage.patterns import drop_rule, kept_rules


class RulesPanel(QWidget):
    changed = Signal(str)
    """Says in a line what the study ignores, if anything."""

    def __init__(self, session: Session, jobs: JobPanel) -> None:
        super().__init__()
        self._session = session
        self._jobs = jobs
        self._rules: dict[Rule, str] = {}
        self.figures = Text()
        self.kept = Text()
        self.drop_button = menu_button(
            "Stop ignoring", "Let later models see this tissue. Existing models keep their rules.", self._menu
        )
        self._row = row(self.kept, self.drop_button)
        self._row.layout().setStretch(0, 1)
        stack(self, self.figures, self._row)
        self._row.hide()
        session.model_changed.connect(self._show_figures)
        self._show_figures()

    def refresh(self) -> None:
        self._rules = kept_rules(self._session.library)
        text = f"Train and Evaluate leave out: {', '.join(self._rules.values())}." * bool(self._rules)
        if text != self.kept.text():
            self.kept.setText(text)
            self._row.setVisible(bool(text))
            self.changed.emit(text)

    def _menu(self) -> Menu:
        return {
            f"{number}. {name}": partial(self._jobs.attempt, self._drop, rule)
            for number, (rule, name) in enumerate(self._rules.items(), 1)
        }

    def _drop(self, rule: Rule) -> None:
        drop_rule(self._session.library, rule)
        self.refresh()

    def _show_figures(self) -> None:
        self.figures.setText("")
        library = self._session.library
        if (name := self._session.model) not in library.models:
            return
        try:
            with opened_facts(library.model_folder(name)) as facts:
                if rules := facts.resolved().ignore:
                    self.figures.setText(
                        f"This model ignores tissue by {counted(len(rules), 'rule')}.\n"
                        f"Before: {rules[-1].before}.\n"
                        f"After: {main_figure(facts.held_out)} on {whom(facts.held_out)}.\n"
                        "The rule was chosen with the cohort in view, so confirm this on new patients."
                    )
        except InputError as error:
            self.figures.setText(explain(error))
