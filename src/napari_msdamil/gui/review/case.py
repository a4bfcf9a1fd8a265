"""The case that is open for review, in the viewer and in the Inspector."""

from napari import Viewer

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.memory import release_freed_memory
from napari_msdamil.gui.inspector.panel import Inspector
from napari_msdamil.gui.layers import results as result_layers
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.handover import hand_over
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.folder import ResultsFolder

HINT = "Click a case in the worklist to see where the model looked."


class CaseView(Inspector):
    """Each case takes over the layers of the one before, unless the user had opened that slide."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer, HINT)
        self._own: list[Slide] = []
        self.setMinimumWidth(1)  # as a tab that was never shown, it asks for more than it needs

    def open(self, entry: Entry) -> Entry:
        """Show a case, and return its row as it is on disk now, which another window may have changed."""
        if entry.result is None:
            raise InputError(f"{entry.case.slide.name} has no result: {entry.status}")
        folder = ResultsFolder(entry.folder.parent)
        result = folder.load(entry.case)
        if not entry.case.slide.exists():
            raise InputError(f"{entry.case.slide} is missing. If it has moved, add it from its new place.")
        slide = result.open_slide(entry.case.slide)
        self._take_layers(slide).case = entry.case
        result_layers.show_result(self._viewer, result, slide, entry.folder)
        self.show_case(slide, result)
        release_freed_memory()
        return folder.entry(entry.case)

    def _take_layers(self, slide: Slide) -> layers.Record:
        opened = [] if layers.slide_layer(self._viewer, slide) else [slide]
        for earlier in self._own:
            hand_over(self._viewer, earlier, slide)
        record = layers.add_slide(self._viewer, slide).metadata[layers.RECORD]
        self._own = [each for each in (*opened, *self._own) if layers.slide_layer(self._viewer, each)]
        return record
