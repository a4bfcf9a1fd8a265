"""The part of the IHC tab that counts the marker, and the table of every marker's figures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Text, button, combo, row, stack
from napari_msdamil.gui.common.worker import JobPanel, QuietJobs
from napari_msdamil.gui.compare.controls import FigureTable
from napari_msdamil.gui.compare.state import Compared
from napari_msdamil.gui.layers.regions import PROBE, draw_probe, polygons_in
from napari_msdamil.gui.layers.slides import ROLE, find_map
from napari_msdamil.gui.session import OpenCase, Session
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.counting.fields import AREA, NUCLEAR, Fields
from napari_msdamil.ihc.counting.sampling import count_marker, fields_of
from napari_msdamil.ihc.counting.shares import REGIONS, Count
from napari_msdamil.storage.results.agreement_table import statistic_in
from napari_msdamil.tissues.regions import read_regions, regions_map

KINDS = {"": "Nothing", NUCLEAR: "Nuclei, for a nuclear marker", AREA: "Stained area, for any other"}
NO_MASK = "For tumor and stroma, make a mask in the Segment tab and press Compare again."


class CountPanel(QWidget):
    """Counts the chosen marker into the `Compared`. `changed` fires whenever the table has."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._state: Compared | None = None
        self._marker = ""
        self._latest: Count | None = None
        self.fields: Fields | None = None
        self.kind = combo("Say where the marker lies in the cell. Counting starts at once.")
        for kind, title in KINDS.items():
            self.kind.addItem(title, kind)
        self.kind.activated.connect(self._kind_chosen)
        self.draw_button = button("Draw", "Drag around some tissue to count it by itself.", self._draw)
        self.table = CountTable()
        self.note = Text()
        self.jobs = JobPanel()
        self.jobs.finished.connect(self.refresh)
        self._tallies = QuietJobs(self, self.jobs.error.setText)
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._tally)
        stack(self, row("Count", self.kind, self.draw_button), self.jobs, self.table, self.note)
        session.viewer.layers.events.inserted.connect(self._watch)
        session.viewer.layers.events.removed.connect(self._watch)
        session.cases_changed.connect(self.refresh)

    @property
    def busy(self) -> bool:
        return self.jobs.busy or self._tallies.busy or self._soon.isActive()

    def stop(self) -> None:
        self._state = self._latest = self.fields = None
        self.jobs.cancel()
        self._tallies.cancel()

    def start(self, state: Compared, marker: str) -> None:
        """Turn to a compared marker, and count it if its kind is known."""
        self.stop()
        self._state = state
        self._marker = marker
        kind = state.kinds.get(marker, "")
        self.kind.setCurrentIndex(self.kind.findData(kind))
        self.draw_button.setEnabled(bool(kind))
        self.jobs.say("")
        comparison = state.comparisons[marker]
        earlier = state.counts.pop(marker, None)
        if earlier and earlier.fields.kind == kind:
            self.fields = earlier.fields
            self._latest = earlier
        elif kind:
            self.jobs.attempt(self._prepare, comparison, kind)
        if self.fields and not (self._latest and self._latest.done == 1):
            self.jobs.run(partial(count_marker, comparison, self.fields), self._counted, self._counted)
        self.refresh()

    def refresh(self) -> None:
        """Work out the table again from what was counted, at the threshold and with the regions of now."""
        self._soon.start()

    def _prepare(self, comparison: Comparison, kind: str) -> None:
        self.fields = fields_of(comparison, kind)

    def _kind_chosen(self) -> None:
        if self._state:
            self._state.kinds[self._marker] = self.kind.currentData()
            self.start(self._state, self._marker)

    def _counted(self, count: Count) -> None:
        self._latest = count
        self.refresh()

    def _tally(self) -> None:
        if not ((state := self._state) and self._marker in state.comparisons):
            return
        lasso = find_map(self._session.viewer, state.shown.slide, PROBE)
        polygons = [] if lasso is None else polygons_in(lasso)
        counts = state.counts | ({self._marker: self._latest} if self._latest else {})
        self._tallies.run(
            partial(_tallied, counts, dict(state.comparisons), state.shown, polygons), self._show
        )

    def _show(self, counts: dict[str, Count]) -> None:
        if state := self._state:
            state.counts = counts
            if not self.jobs.busy:  # until then, what an earlier count stored stays
                for marker in {self._marker, *counts}:
                    self.jobs.attempt(state.save_scores, marker)
            self.table.show_counts(state.count_cells())
            self.note.setText(NO_MASK * any("tumor" not in each.regions for each in counts.values()))
            self.changed.emit()

    def _draw(self) -> None:
        if slide := self._session.slide:
            draw_probe(self._session.viewer, slide)

    def _watch(self, event: Any) -> None:
        if event.value.metadata.get(ROLE) == PROBE:
            event.value.events.data.connect(self._drawn)
            self.refresh()

    def _drawn(self, event: Any) -> None:
        if not event.action.endswith("ing"):
            self.refresh()


def _tallied(
    counts: Mapping[str, Count],
    comparisons: Mapping[str, Comparison],
    shown: OpenCase,
    polygons: list[np.ndarray],
    progress: Progress,
) -> dict[str, Count]:
    """Return the counts with their `shares` worked out, so that the window need not wait for them."""
    drawn = {"drawn": read_regions(shown.case.roi, shown.slide)} if counts and shown.case.roi else {}
    drawn |= {"lasso": regions_map(polygons, shown.slide)} if counts and polygons else {}
    tallied = {}
    for marker, count in counts.items():
        comparison = comparisons[marker]
        tallied[marker] = replace(count, threshold=comparison.threshold, regions=comparison.regions | drawn)
        progress.advance(len(tallied[marker].shares))
    return tallied


class CountTable(FigureTable):
    """A row for each region, and a column for each marker."""

    def __init__(self) -> None:
        super().__init__("The positive share and the H-score (H), each with its 95% interval.")
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.hide()

    def show_counts(self, markers: Mapping[str, Mapping[str, Any]]) -> None:
        regions = [name for name in REGIONS if any(f"{name}_counted" in cells for cells in markers.values())]
        rows = [[REGIONS[name], *(_figures(cells, name) for cells in markers.values())] for name in regions]
        self.horizontalHeader().setStretchLastSection(False)  # or filling would undo the stretch
        self.fill(["", *(_heading(*each) for each in markers.items())], rows)
        self.horizontalHeader().setStretchLastSection(len(markers) == 1)
        self.fit_rows(scrolls=len(markers) > 1)
        self.setVisible(bool(markers))


def _heading(marker: str, cells: Mapping[str, Any]) -> str:
    what = f"{cells['all_counted']:,} nuclei" if cells["kind"] == NUCLEAR else "the area"
    done = cells["fields_counted"]
    return f"{marker}\n% of {what}" + f", {int(100 * done)}% counted" * (done < 1)


def _figures(cells: Mapping[str, Any], region: str) -> str:
    percent, h_score = (statistic_in(cells, f"{region}_{name}") for name in ("percent", "h_score"))
    return f"{percent:.1f}" + f"\nH {h_score:.0f}" * bool(np.isfinite(h_score.value))
