"""A choice among the open slides, which asks for the µm/px of a slide that lacks it."""

from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QLineEdit, QWidget

from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.core.files import PathLike
from napari_msdamil.gui.common.controls import Text, button, combo, row, stack, tip
from napari_msdamil.gui.layers.slides import Record, add_slide, bring_forward, record_of, slide_of
from napari_msdamil.slides.readers.formats import SUFFIXES
from napari_msdamil.slides.slide import PLAUSIBLE_MPP, Slide, open_slide

SLIDE_FILES = f"Slides ({' '.join(f'*{suffix}' for suffix in SUFFIXES)});;All files (*)"


class SlideChooser(QWidget):
    """Follows the slide last opened or selected in the layer list. `changed` also fires for a new µm/px.

    `result_shown` fires when an open slide has been given a result's layers.
    """

    changed, result_shown = Signal(), Signal()

    def __init__(self, viewer: Viewer, title: str = "Slide") -> None:
        super().__init__()
        self._viewer = viewer
        self._layers: list[Image] = []
        self._announced: Slide | None = None
        self.combo, self.hint = combo("One of the slides that are open in napari."), Text()
        self.open_button = button("Open…", "Open a slide file.", self._browse)
        self.mpp = QLineEdit()
        self.mpp.setToolTip(tip("The width of one pixel at full resolution, from the scanner's settings."))
        self.mpp_button = button("Set", "Use this µm/px for the slide.", self._set_mpp)
        self._mpp_row = row("µm/px", self.mpp, self.mpp_button)
        stack(self, row(title, self.combo, self.open_button), self.hint, self._mpp_row)
        self.mpp.returnPressed.connect(self._set_mpp)
        self.combo.activated.connect(self._picked)
        self.combo.currentIndexChanged.connect(self._update)
        layers = self._viewer.layers
        for event in (layers.events.inserted, layers.events.removed, layers.selection.events.active):
            event.connect(self._refresh)
        self._refresh()

    @property
    def layer(self) -> Image | None:
        index = self.combo.currentIndex()
        return self._layers[index] if 0 <= index < len(self._layers) else None

    @property
    def record(self) -> Record | None:
        return None if self.layer is None else record_of(self.layer)

    @property
    def slide(self) -> Slide | None:
        return self.record.slide if self.record else None

    def require(self) -> Slide:
        """Return the slide, or raise `InputError` with what the user must do before it can be analysed."""
        if self.mpp.text().strip():
            self._set_mpp()
        if self.slide is None:
            raise InputError("Open a slide first.")
        if self.slide.source.brightfield and self.slide.mpp is None:
            raise InputError(f"Enter the µm/px of {self.slide.path.name} first.")
        self.slide.require_spacing()
        return self.slide

    def open(self, path: PathLike) -> None:
        try:
            self._viewer.layers.selection.active = bring_forward(self._viewer, open_slide(path))
        except InputError as error:
            self.hint.setText(explain(error))

    def _browse(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a slide", "", SLIDE_FILES)[0]:
            self.open(path)

    def _picked(self) -> None:
        if self.slide:
            self._viewer.layers.selection.active = bring_forward(self._viewer, self.slide)

    def _set_mpp(self) -> None:
        if self.slide is None:
            return
        try:
            add_slide(self._viewer, open_slide(self.slide.path, parse_mpp(self.mpp.text())))
        except InputError as error:
            self.hint.setText(str(error))

    def _refresh(self) -> None:
        wanted = (self._viewer.layers.selection.active, self.layer)
        self._layers = [layer for layer in self._viewer.layers if slide_of(layer)]
        for layer in self._layers:
            layer.events.units.connect(self._update)
            layer.events.name.connect(self._rename)
            layer.events.metadata.connect(self._announce_result)
        self.combo.blockSignals(True)
        self.combo.clear()
        self.combo.addItems([layer.name for layer in self._layers])
        places = (self._layers.index(layer) for layer in wanted if layer in self._layers)
        self.combo.setCurrentIndex(next(places, len(self._layers) - 1))
        self.combo.blockSignals(False)
        self._update()

    def _rename(self) -> None:
        for index, layer in enumerate(self._layers):
            self.combo.setItemText(index, layer.name)

    def _announce_result(self) -> None:
        self.result_shown.emit()

    def _update(self) -> None:
        slide = self.slide
        lacks_mpp = slide is not None and slide.source.brightfield and slide.mpp is None
        typed = typed_mpp(slide) if slide else None
        self._mpp_row.setVisible(lacks_mpp or typed is not None)
        self.mpp.setPlaceholderText(f"now {typed:g}" if typed else "about 0.25 at 40x, 0.5 at 20x")
        if slide is None:
            self.hint.setText("Open a slide, or try File > Open Sample > MS-DA-MIL.")
        else:
            self.hint.setText("The file states no usable µm/px. Please enter it." * lacks_mpp)
        if slide is not self._announced:
            self._announced = slide
            self.mpp.clear()
            self.changed.emit()


def typed_mpp(slide: Slide) -> float | None:
    """Return the slide's µm/px if that came from the user, and not from the file."""
    return None if slide.spacing == slide.source.spacing else slide.mpp


def parse_mpp(text: str) -> float:
    low, high = PLAUSIBLE_MPP
    try:
        if low <= (value := float(text.replace(",", "."))) <= high:
            return value
    except ValueError:
        pass
    raise InputError(f"µm/px must be a number from {low:g} to {high:g}, not {text!r}.")
