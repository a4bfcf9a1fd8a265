"""A slide's result in words and figures, with a choice of which of its maps to see."""

from html import escape

from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QFileDialog, QLabel, QWidget

from napari_msdamil.gui import layers
from napari_msdamil.gui.controls import Text, button, combo, row, stack, tip
from napari_msdamil.gui.heat import scale_per_bag, scale_per_slide
from napari_msdamil.gui.layers import Record
from napari_msdamil.gui.worker import JobPanel
from napari_msdamil.storage.result import Result, result_path

FLAGS = {
    "unfamiliar": "Unfamiliar slide: do not trust the score.",
    "trained_on": "Trained on this slide: the score is no test.",
}


class ScorePanel(QWidget):
    def __init__(self, viewer: Viewer, jobs: JobPanel) -> None:
        super().__init__()
        self._viewer, self._jobs = viewer, jobs
        self._record: Record | None = None
        self._result: Result | None = None
        self.headline, self.flags, self.notes, self.table = Text(), Text(), Text(), QLabel()
        self.headline.setStyleSheet("font-size: 15pt; font-weight: bold")
        self.flags.setStyleSheet("color: black; background: #f2c230; padding: 4px")
        self.table.setTextFormat(Qt.TextFormat.RichText)
        self.table.setWordWrap(True)
        self.maps = combo(
            "Which map lies over the slide. Red is the most attention and blue the least. "
            "Methods without attention map the evidence for the predicted class."
        )
        self.per_bag = QCheckBox("Scale colours within bags, as in the paper")
        self.per_bag.setToolTip(
            tip("Stretch each random bag of 100 regions to 0..1, and not the whole slide.")
        )
        self.save_button = button(
            "Save result…", "Save a folder that opens again by drag and drop.", self._save
        )
        stack(
            self,
            self.headline,
            self.flags,
            self.table,
            self.notes,
            row("Show", self.maps),
            self.per_bag,
            self.save_button,
        )
        self.maps.activated.connect(self._show_map)
        self.per_bag.clicked.connect(self._rescale)

    def show_record(self, record: Record | None) -> None:
        result = record.result if record else None
        self._record = record
        self.setVisible(bool(result and result.prediction))
        if not (record and result and result.prediction):
            return
        self.headline.setText(f"{result.prediction}  {_percent(result.probabilities[result.prediction])}")
        self.flags.setText("\n".join(text for flag, text in FLAGS.items() if getattr(result, flag)))
        self.notes.setText("\n".join(result.notes))
        self.table.setText(score_table(result))
        if result is not self._result:
            self._result = result
            self.per_bag.setChecked(False)
        self._maps = [
            each for each in layers.layers_of(self._viewer, record.slide) if layers.ROLE in each.metadata
        ]
        self._maps.reverse()
        self.maps.clear()
        self.maps.addItems([*(each.metadata[layers.ROLE] for each in self._maps), "the slide alone"])
        for layer in self._maps:
            layer.events.visible.connect(self._follow_layers)
        self._follow_layers()

    def _follow_layers(self) -> None:
        visible = (index for index, layer in enumerate(self._maps) if layer.visible)
        self.maps.setCurrentIndex(next(visible, len(self._maps)))

    def _show_map(self, chosen: int) -> None:
        if self._record:
            layers.bring_forward(self._viewer, self._record.slide)
        for index, layer in enumerate(self._maps):
            layer.visible = index == chosen
            if layer.visible and layer in self._viewer.layers:
                self._viewer.layers.selection.active = layer

    def _rescale(self) -> None:
        if not (self._record and self._record.result):
            return
        rescale = scale_per_bag if self.per_bag.isChecked() else scale_per_slide
        for role, found in layers.heatmaps_of(self._record.result, rescale).items():
            if (layer := layers.find_map(self._viewer, self._record.slide, role)) is not None:
                layer.data = found.values

    def _save(self) -> None:
        record, out = self._record, QFileDialog.getExistingDirectory(self, "Save the result in a folder")
        if not (out and record and (result := record.result)):
            return
        folder = result_path(out, record.slide.path)
        if folder.exists():
            self._jobs.error.setText(f"{out} already holds a result of this slide. Choose another folder.")
        elif self._jobs.attempt(result.save, folder):
            record.folder = folder
            self._jobs.say(f"Saved as {folder}")


def score_table(result: Result) -> str:
    """Return HTML with a column for the model, and one for each member of an ensemble."""
    scores = {"": result} | layers.scores_of(result)
    titles = [member or "ensemble" * (len(scores) > 1) for member in scores]
    shares = [score.shares for score in scores.values()]
    lines = [_line("th", "Probability", titles)]
    for name in result.probabilities:
        lines.append(_line("td", name, [_percent(each.probabilities.get(name)) for each in scores.values()]))
    if len(result.attention) > 1:
        lines.append(_line("th", "Share of attention", []))
        for scale in result.attention:
            name = f"{scale:g} µm/px ({10 / scale:.3g}x)"
            lines.append(_line("td", name, [_percent(each.get(scale)) for each in shares]))
    return f"<table width='100%' cellpadding='1'>{''.join(lines)}</table>"


def _line(tag: str, name: str, cells: list[str]) -> str:
    figures = "".join(f"<{tag} align='right'>{escape(cell)}</{tag}>" for cell in cells)
    return f"<tr><{tag} align='left'>{escape(name)}</{tag}>{figures}</tr>"


def _percent(share: float | None) -> str:
    if share is None:
        return "–"
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{share:.1%}"
