"""Live learning curves."""

import math

from qtpy.QtCore import QTimer

from napari_msdamil.core.progress import Epoch
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.gui.common.charts import ChartView

SERIES = {"loss": "training", "validation_loss": "validation"}
REDRAW_MS = 2000
"""Drawing takes a tenth of a second from the training."""


class Curves(ChartView):
    """The losses of the run that last ended an epoch."""

    def __init__(self) -> None:
        super().__init__("Loss by epoch. Lower is better.", 140)
        self.runs: dict[str, list[Epoch]] = {}
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self._show_latest)

    def forget(self) -> None:
        self.runs = {}
        self.show_charts([])

    def add(self, epoch: Epoch) -> None:
        self.runs[epoch.run] = [*self.runs.pop(epoch.run, []), epoch]
        if not self._redraw.isActive():
            self._redraw.start()

    def _show_latest(self) -> None:
        """A fit that ends after one round has no curve."""
        if run := next((each for each in reversed(self.runs.values()) if len(each) > 1), None):
            lines = []
            for colour, (name, title) in enumerate(SERIES.items()):
                losses = {each.epoch: getattr(each, name) for each in run}
                known = {at: loss for at, loss in losses.items() if loss is not None and math.isfinite(loss)}
                lines += [Line([*known], [*known.values()], "line", title, colour)] * bool(known)
            self.show_charts([Chart(run[0].run, f"Epoch, of {run[0].epochs}", "Loss", lines)])
