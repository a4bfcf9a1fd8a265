"""A slide's result in words and figures."""

from html import escape

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

import napari_msdamil as msd
from napari_msdamil.exports.wording import headline, percent, scores_text, warnings_of
from napari_msdamil.gui.common.controls import WARNING_STYLE, Text, stack
from napari_msdamil.methods.score import Score
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.results.result import Result


class ScorePanel(QWidget):
    """Takes no room without a score."""

    def __init__(self) -> None:
        super().__init__()
        self.headline = Text()
        self.flags = Text(style=WARNING_STYLE)
        self.notes = Text()
        self.table = QLabel()
        self.table.setTextFormat(Qt.TextFormat.RichText)
        self.table.setWordWrap(True)
        stack(self, self.headline, self.flags, self.table, self.notes)

    def show_result(self, result: Result | None) -> None:
        self.setVisible(bool(result and result.probabilities))
        if result and result.probabilities:
            self.headline.setStyleSheet(f"font-size: {12 if result.unfamiliar else 15}pt; font-weight: bold")
            self.headline.setText(headline(result))
            self.flags.setText("\n".join(warnings_of(result)))
            self.notes.setText("\n".join(result.notes))
            self.table.setText(score_table(result))

    def show_provisional(self, so_far: "msd.Provisional") -> None:
        self.show()
        self.headline.setStyleSheet("font-size: 12pt; font-style: italic")
        self.headline.setText(so_far.headline)
        self.flags.setText(f"This is an estimate {so_far.basis}. It may change, and can miss a small focus.")
        self.notes.setText("\n".join(so_far.notes))
        self.table.setText("")


def score_table(result: Result) -> str:
    """Return HTML with a row for the model, and one for each member of an ensemble."""
    members = result.members if len(result.members) > 1 else {}
    title = "Probability" if result.task.classes else "Score"
    scores: dict[str, Score] = {"Ensemble" if members else title: result} | members
    lines = [_line(name, scores_text(score), _shares(score)) for name, score in scores.items()]
    return f"<table cellspacing='0' cellpadding='1'>{''.join(lines)}</table>"


def _shares(score: Score) -> str:
    shares = score.shares if score.attends and len(score.attention) > 1 else {}
    return " · ".join(f"{percent(share)} at {magnification(scale)}" for scale, share in shares.items())


def _line(name: str, scores: str, shares: str) -> str:
    rows = {name: scores, "Attention": shares}.items()
    return "".join(
        f"<tr><td><b>{escape(a)}</b>&nbsp;&nbsp;</td><td>{escape(b)}</td></tr>" for a, b in rows if b
    )
