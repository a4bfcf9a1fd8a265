"""The Train table's unsaved edits: kept as a draft, and offered again by the next window."""

import uuid
from datetime import datetime
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_msdamil.gui.common.controls import Text, button, row, stack
from napari_msdamil.gui.common.drafts import draft_path, drop_draft, keep_draft, write_drafts
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.train.case_model import CaseModel
from napari_msdamil.storage.results.cases import read_cases, write_cases


class CohortDraft(QWidget):
    """Each window has a draft of its own, so that none replaces another's."""

    def __init__(self, model: CaseModel, jobs: JobPanel) -> None:
        super().__init__()
        self._model, self._name, self._edited = model, f"cohort-{uuid.uuid4().hex}.json", False
        self._drafts = sorted(draft_path("").glob("cohort-*.json"), key=_time)
        self.text = Text()
        self.restore_button = button("Restore", "Add its rows here.", partial(jobs.attempt, self._restore))
        self.discard_button = button("Discard", "Delete it for good.", partial(jobs.attempt, self._discard))
        stack(self, self.text, row(self.restore_button, self.discard_button))
        model.dataChanged.connect(self._keep)
        model.modelReset.connect(self._follow)
        self._offer()

    def drop(self) -> None:
        self._edited = False
        drop_draft(self._name)

    def _keep(self) -> None:
        self._edited = True
        keep_draft(self._name, partial(write_cases, list(self._model.rows)))

    def _follow(self) -> None:
        if not self._model.rows:
            self.drop()
        elif self._edited:
            self._keep()

    def _restore(self) -> None:
        """The draft's values win over those of rows that are here already."""
        restored, present = read_cases(self._drafts[-1]), self._model.rows
        self._model.fill(restored)
        self._model.merge(present)
        self._keep()
        write_drafts()
        self._discard()

    def _discard(self) -> None:
        drop_draft(self._drafts.pop().name)
        self._offer()

    def _offer(self) -> None:
        self._drafts = list(filter(Path.exists, self._drafts))
        if self._drafts:
            self.text.setText(
                f"A table that you edited on {_time(self._drafts[-1]):%d %b at %H:%M} was not saved."
            )
        else:
            self.hide()


def _time(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime)
