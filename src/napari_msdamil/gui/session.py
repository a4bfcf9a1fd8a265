"""`Session`: the study, the model and the slide that a window's tabs and layers share."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari import Viewer
from psygnal import Signal

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.core.files import atomic_file, data_folder
from napari_msdamil.gui.common.library import RecentModels, add_recent, dated, memorise
from napari_msdamil.gui.layers.display import remembered_display
from napari_msdamil.gui.layers.slides import OnScreen
from napari_msdamil.methods.settings import IMPORTING
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.study import Study, open_study


@dataclass(eq=False)
class OpenCase:
    """A slide with its row, its result, and the folder in which that is saved.

    Only a case of the session's cohort has a `case.key`. Any other slide is called loose.
    """

    slide: Slide
    case: Case
    result: Result | None = None
    folder: Path | None = None


class Session:
    """Tabs and layers change it through its methods and observe its signals, all in the GUI's thread.

    `cohort` is a study, the cases of a plain folder of results, or None while there are only loose slides.
    """

    cohort_opened = Signal()
    cases_changed = Signal()
    model_changed = Signal()
    """Another model is chosen, or the list of models has changed."""
    slide_changed = Signal()
    """Another slide is shown, or the same at another µm/px. `result_changed` follows."""
    result_changed = Signal()
    entry_changed = Signal(Case)
    """A case's stored result, review or agreement with IHC has changed."""
    failed = Signal(str)

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer  # it may be napari's proxy: compare layers with ==, and use it in no worker
        self.display = remembered_display()
        self.screen = OnScreen(viewer)
        self.cohort: CaseFolder | None = None
        self.model: str | None = next(iter(RecentModels().models), None)
        self.shown: OpenCase | None = None
        self.loose: dict[Path, OpenCase] = {}

    @property
    def study(self) -> Study | None:
        return self.cohort if isinstance(self.cohort, Study) else None

    @property
    def library(self) -> Study | RecentModels:
        """Where models and evaluations are kept."""
        return self.study or RecentModels()

    @property
    def results(self) -> ResultsFolder | None:
        if self.study:
            return self.study.results(self.model) if self.model else None
        return ResultsFolder(self.cohort.path, self.cohort) if self.cohort else None

    @property
    def cases(self) -> list[Case]:
        return self.cohort.cases if self.cohort else []

    @property
    def slide(self) -> Slide | None:
        return self.shown.slide if self.shown else None

    @property
    def state(self) -> dict[str, Any]:
        return self.study.state if self.study else {}

    @property
    def importing(self) -> dict[str, Any]:
        """The settings with which this study last trained on imported features."""
        settings = self.state.get("settings", {})
        return {name: settings[name] for name in IMPORTING if settings.get(name)}

    def remember(self, **state: Any) -> None:
        """Note in the study where the user is. One that can only be read is still of use."""
        with suppress(OSError):
            if self.study and self.state | state != self.state:
                self.study.remember(**state)

    def open(self, cohort: CaseFolder | None) -> None:
        """Turn to a study or a folder of results, and go back to where the user left it."""
        cases = cohort.cases if cohort else []
        if self.shown and self.shown.case.key:
            self.show(None)
        self.cohort = cohort
        state = self.state
        names = self.library.result_names
        latest = names[-1:] if self.study else names[:1]
        self.model = state["model"] if state.get("model") in names else next(iter(latest), None)
        memorise("window", {"study": cohort.path if cohort else None})
        if cohort:
            add_recent("results", cohort.path)
        self.cohort_opened.emit()
        self.model_changed.emit()
        self.cases_edited()
        for case in cases:
            if case.key == state.get("case") and case.slide.exists():
                try:
                    self.show_case(case)
                except InputError as error:
                    self.failed.emit(explain(error))

    def require_cohort(self) -> CaseFolder:
        """Return the cohort. Without one, a study is started in the user's data folder."""
        if (cohort := self.cohort) is None:
            self.open(cohort := open_study(dated(data_folder() / "studies", "study")))
        return cohort

    def cases_edited(self) -> None:
        """Call this after any change to the cohort's cases."""
        if self.cohort:
            self.loose = {at: each for at, each in self.loose.items() if not self.cohort.case_of(each.slide)}
        if (shown := self.shown) and self.cohort:
            same = (case for case in self.cases if case.key == shown.case.key)
            case = next(same, None) if shown.case.key else self.cohort.case_of(shown.slide)
            if case and (case.key, case.slide, case.mpp) == (
                shown.case.key,
                shown.case.slide,
                shown.case.mpp,
            ):
                shown.case = case
            elif case and case.slide.exists():
                self.show_case(case)
            elif shown.case.key:
                self.show(None)
        self.cases_changed.emit()

    def require_model(self) -> str:
        if self.model is None:
            raise InputError("Train a model, or add one, first.")
        if self.model not in self.library.models:
            raise InputError(f"{self.model} has only results. Add the model that made them.")
        return self.model

    def choose_model(self, name: str | None) -> None:
        self.model = name
        self.remember(model=name)
        self.model_changed.emit()
        for each in self.loose.values():
            each.result = each.folder = None
        self.load_result()

    def show(self, shown: OpenCase | None) -> None:
        self._turn_to(shown)
        self.load_result()

    def _turn_to(self, shown: OpenCase | None) -> None:
        self.shown = shown
        if shown and shown.case.key:
            self.remember(case=shown.case.key)
        elif shown:
            self.loose[shown.slide.path.resolve()] = shown
        self.slide_changed.emit()

    def show_case(self, case: Case) -> None:
        """Show one of `cases`."""
        self.show(OpenCase(self.require_cohort().open_slide(case), case))

    def opened(self, slide: Slide, case: Case | None = None) -> OpenCase:
        """Return any slide, ready to `show`: as the cohort's case if it is one, and else as a loose one."""
        if self.cohort and (listed := self.cohort.case_of(slide)):
            if not listed.slide.exists():
                (listed,) = self.cohort.add([Case(slide.path.absolute())])
                self.cases_changed.emit()
            return OpenCase(self.cohort.open_slide(listed), listed)
        known = self.loose.get(place := slide.path.resolve())
        typed = typed_mpp(slide)
        if not (known and known.slide.fingerprint == slide.fingerprint and typed in (None, known.slide.mpp)):
            self.loose[place] = OpenCase(slide, case or Case(slide.path.absolute(), mpp=typed))
        return self.loose[place]

    def show_result(self, result: Result, slide: Slide, folder: Path | None = None) -> None:
        """Show a result from anywhere over its slide. `folder` is where it is saved."""
        shown = self.opened(slide)
        if shown.slide.mpp != slide.mpp:
            shown = OpenCase(slide, Case(slide.path.absolute(), mpp=typed_mpp(slide)))
        if shown is not self.shown:
            self._turn_to(shown)
        shown.result = result
        shown.folder = folder
        self.result_changed.emit()

    def load_result(self) -> None:
        """Show what is stored of the chosen model for the case on screen."""
        if (shown := self.shown) and shown.case.key and (results := self.results) is not None:
            shown.result = shown.folder = None
            try:
                entry = results.entry(shown.case)
                if entry.result and entry.result.mpp == shown.slide.mpp:
                    shown.result = results.load(shown.case)
                    shown.folder = entry.folder
            except InputError as error:
                self.failed.emit(explain(error))
        self.result_changed.emit()

    def require_case(self) -> OpenCase:
        """Return the case on screen, to work on it. A loose slide joins the study, which keeps the work."""
        if (shown := self.shown) is None:
            raise InputError("Open a slide first.")
        if self.study and not shown.case.key:
            (shown.case,) = self.study.add([shown.case])
            shown.slide = self.study.open_slide(shown.case)
            self.remember(case=shown.case.key)
            self.cases_edited()
        return shown

    def require_slide(self) -> Slide:
        """Return the slide, or raise `InputError` with what the user must do before it can be analysed."""
        if (slide := self.slide) and slide.source.brightfield and slide.mpp is None:
            raise InputError(f"Enter the µm/px of {slide.path.name} first.")
        if slide:
            slide.require_spacing()
        return self.require_case().slide

    def set_mpp(self, mpp: float) -> None:
        shown = self.require_case()
        case = replace(shown.case, mpp=mpp)
        if self.cohort and case.key:
            self.cohort.update([case])
            self.cases_edited()
        else:
            self.show(OpenCase(open_slide(case.slide, mpp), case))

    def set_regions(self, shown: OpenCase, geojson: str | None) -> None:
        """Store what is drawn on a slide as its case's `roi`, or that nothing is."""
        if self.study and shown.case.key:
            shown.case = self.study.set_regions(shown.case, geojson)
        elif self.cohort and shown.case.key:
            raise InputError("Regions are kept in a study. Start one, and add these results to it.")
        else:
            roi = data_folder() / "regions" / f"{shown.slide.fingerprint}.geojson"
            with atomic_file(roi) as draft:
                draft.write_text(geojson or "[]", encoding="utf-8")
            shown.case = replace(shown.case, roi=roi if geojson else None)
        self.cases_changed.emit()


def typed_mpp(slide: Slide) -> float | None:
    """Return the slide's µm/px if that came from the user, and not from the file."""
    return None if slide.spacing == slide.source.spacing else slide.mpp
