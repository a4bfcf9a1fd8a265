"""`Session`: the study, the model and the slide that a window's tabs and layers share."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari import Viewer
from psygnal import Signal

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key, tidy
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.core.wording import counted
from napari_msdamil.gui.common.library import add_recent, memorise, recall
from napari_msdamil.gui.layers.display import remembered_display
from napari_msdamil.gui.layers.slides import OnScreen
from napari_msdamil.methods.settings import IMPORTING
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.journal import login_name
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.default import default_study
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.study import Study

MOST_ENTRIES = 20
"""When more reviews than this arrive at once, it is quicker to read all the cases again."""


@dataclass(eq=False)
class OpenCase:
    """A slide with its row, its result, and the folder in which that is saved.

    A slide that was only looked at is called loose, and has no `case.key`. Any work on it makes it a case.
    """

    slide: Slide
    case: Case
    result: Result | None = None
    folder: Path | None = None


class Session:
    """Tabs and layers change it through its methods and observe its signals, all in the GUI's thread.

    `cohort` is a study, at first the `default` one, or else the cases of a plain folder of results.
    `reader` is the user's name. While they read `blind`, no result is shown.
    """

    cohort_opened = Signal()
    cases_changed = Signal()
    model_changed = Signal()
    """Another model is chosen, or the list of models has changed."""
    slide_changed = Signal()
    """Another slide is shown, or the same at another µm/px. `result_changed` follows."""
    result_changed = Signal()
    entry_changed = Signal(Case)
    """A case's stored result, reviews, strokes or agreement with IHC have changed."""
    selection_changed = Signal()
    """Other rows of the table are chosen."""
    reader_changed = Signal()
    folds_checked = Signal(int)
    """So many patients, by today's IDs, are in several folds of the chosen model."""
    failed = Signal(str)

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer  # it may be napari's proxy: compare layers with ==, and use it in no worker
        self.display = remembered_display()
        self.screen = OnScreen(viewer)
        remembered = recall("reviewer", dict)
        self.reader = tidy(str(remembered.get("name") or login_name()))
        self.blind = bool(remembered.get("blind"))
        self.shown: OpenCase | None = None
        self.loose: dict[Path, OpenCase] = {}
        self._chosen: set[str] | None = None
        self.default = default_study()
        self._take(self.default)

    @property
    def study(self) -> Study | None:
        return self.cohort if isinstance(self.cohort, Study) else None

    @property
    def library(self) -> Study:
        """Where models and evaluations are kept. A plain folder of results has none of its own."""
        return self.study or self.default

    @property
    def results(self) -> ResultsFolder | None:
        if self.study:
            return self.study.results(self.model) if self.model else None
        return ResultsFolder(self.cohort.path, self.cohort)

    @property
    def cases(self) -> list[Case]:
        return self.cohort.cases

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

    def chosen_cases(self) -> list[Case]:
        """Return the cases to work on, with their labels as corrected, however the table is sorted.

        They are the table's selected rows if there are several, and else all that its filter shows.
        """
        return [
            case for case in self.cohort.corrected_cases if self._chosen is None or case.key in self._chosen
        ]

    def require_chosen(self) -> list[Case]:
        if not (cases := self.chosen_cases()):
            raise InputError(
                "The table's filter shows no row." if self.cases else "Add slides in Train first."
            )
        return cases

    def chosen_text(self) -> str:
        """Say how many slides those are, such as "12 of 80 slides"."""
        count = len(self.chosen_cases())
        return f"{count:,} of " * (count < len(self.cases)) + counted(len(self.cases), "slide")

    def chosen_count_text(self) -> str:
        """The same for a narrow button: "12", or "all"."""
        count = len(self.chosen_cases())
        return f"{count:,}" if count < len(self.cases) else "all"

    def choose_cases(self, keys: set[str] | None) -> None:
        """None stands for all."""
        if keys != self._chosen:
            self._chosen = keys
            self.selection_changed.emit()

    def remember(self, **state: Any) -> None:
        """Note in the study where the user is. One that can only be read is still of use."""
        with suppress(OSError, InputError):
            if self.study and self.state | state != self.state:
                self.study.remember(**state)

    def open(self, cohort: CaseFolder) -> None:
        """Turn to a study or a folder of results, and go back to where the user left it."""
        cases = cohort.cases
        if self.shown and self.shown.case.key:
            self.show(None)
        self._take(self.default if cohort.path == self.default.path else cohort)
        memorise("window", {"study": cohort.path})
        if self.cohort is not self.default:
            add_recent("results", cohort.path)
        last = self.state.get("case")
        self.cohort_opened.emit()
        self.model_changed.emit()
        self.cases_edited()
        for case in cases:
            if case.key == last and case.slide.exists():
                try:
                    self.show_case(case)
                except InputError as error:
                    self.failed.emit(explain(error))

    def _take(self, cohort: CaseFolder) -> None:
        self.cohort = cohort
        self._chosen = None
        cohort.user = self.reader
        self._records: Mapping[str, Record] = cohort.records
        self._models = self.library.result_names
        last = self.library.state.get("model")
        self.model: str | None = last if last in self._models else next(reversed(self._models), None)

    def set_reader(self, name: str, blind: bool) -> None:
        was_blind = self.blind
        self.reader = self.cohort.user = tidy(name) or login_name()
        self.blind = blind
        memorise("reviewer", {"name": self.reader, "blind": blind})
        self.reader_changed.emit()
        if blind != was_blind:
            self.load_result()

    def catch_up(self) -> None:
        """Show what other windows and commands have done since the last call."""
        if (names := self.library.result_names) != self._models:
            self.choose_model(self.model if self.model in names else next(reversed(names), None))
        earlier = self._records
        if (records := self.cohort.records) is earlier:
            return
        changed = [each for key, each in records.items() if each is not earlier.get(key)]
        if len(changed) > MOST_ENTRIES or not all(
            each.is_like(earlier.get(each.case.key)) for each in changed
        ):
            self.cases_edited()
        else:
            self._records = records
        for record in changed[:MOST_ENTRIES]:
            self.entry_changed.emit(record.case)

    def cases_edited(self) -> None:
        """Call this after any change to the cohort's cases."""
        earlier = self._records
        self._records = self.cohort.records
        self.loose = {at: each for at, each in self.loose.items() if not self.cohort.case_of(each.slide)}
        if shown := self.shown:
            old = shown.case
            record = self._records.get(old.key)
            case = record.case if record and record.listed else self.cohort.case_of(shown.slide)
            if case and (case.key, case.slide, case.mpp) == (old.key, old.slide, old.mpp):
                shown.case = case
                if (
                    shown.result
                    and case.key in earlier
                    and _has_other_slides(case.key, earlier, self._records)
                ):
                    self.load_result()  # it may no longer be held out
            elif case and case.slide.exists():
                self.show_case(case)
            elif old.key:
                self.show(None)
        self.cases_changed.emit()

    def require_model(self) -> str:
        if self.model is None:
            raise InputError("Train a model, or add one, first.")
        if self.model not in self.library.models:
            raise InputError(f"{self.model} has only results. Add the model that made them.")
        return self.model

    def require_results(self) -> ResultsFolder:
        """Return the folder that the chosen model's answers go to."""
        self.cohort.require_writable()
        return (
            self.study.results(self.require_model())
            if self.study
            else ResultsFolder(self.cohort, self.cohort)
        )

    def choose_model(self, name: str | None) -> None:
        self.model = name
        self._models = self.library.result_names
        self.remember(model=name)
        self.model_changed.emit()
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
        slide = self.cohort.open_slide(case)
        self.show(OpenCase(slide, self.cohort.record(case).case))

    def opened(self, slide: Slide, case: Case | None = None) -> OpenCase:
        """Return any slide, ready to `show`: as the cohort's case if it is one, and else as a loose one."""
        if listed := self.cohort.case_of(slide):
            if not listed.slide.exists():
                self.cohort.found_at(listed, slide.path)
            elif typed_mpp(slide) not in (None, listed.mpp) and self.cohort is self.default:
                self.cohort.update([replace(listed, mpp=slide.mpp)])
            own = self.cohort.open_slide(self.cohort.record(listed).case)
            return OpenCase(own, self.cohort.record(listed).case)
        known = self.loose.get(place := slide.path.resolve())
        typed = typed_mpp(slide)
        if not (known and known.slide.fingerprint == slide.fingerprint and typed in (None, known.slide.mpp)):
            self.loose[place] = OpenCase(slide, case or Case(slide.path.absolute(), mpp=typed))
        return self.loose[place]

    def show_result(self, result: Result, slide: Slide, folder: Path | None = None) -> None:
        """Show a result from anywhere over its slide. `folder` is where it is saved."""
        if self.blind:
            raise InputError("You are reading blind, so no result is shown. Untick Blind in Review first.")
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
        if (shown := self.shown) and (shown.case.key or self.blind):
            shown.result = shown.folder = None
            try:
                if not self.blind and (results := self.results) is not None:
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
        if not shown.case.key:
            (shown.case,) = self.cohort.add([shown.case])
            shown.slide.corrections = shown.case.corrections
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
        self.cohort.update([replace(self.require_case().case, mpp=mpp)])
        self.cases_edited()

    def set_regions(self, shown: OpenCase, geojson: str | None) -> None:
        """Store what is drawn on a slide as its case's `roi`, or that nothing is."""
        shown.case = self.cohort.set_regions(shown.case, geojson)
        self.cases_edited()


def typed_mpp(slide: Slide) -> float | None:
    """Return the slide's µm/px if that came from the user, and not from the file."""
    return None if slide.spacing == slide.source.spacing else slide.mpp


def _has_other_slides(key: str, old: Mapping[str, Record], new: Mapping[str, Record]) -> bool:
    """Whether a case's patient now has other cases than before."""

    def theirs(records: Mapping[str, Record]) -> set[str]:
        own = patient_key(records[key].case)
        return {each.case.key for each in records.values() if patient_key(each.case) == own}

    return theirs(old) != theirs(new)
