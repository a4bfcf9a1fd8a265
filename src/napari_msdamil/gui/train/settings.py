"""The form for a model's `Settings`, made from their declarations."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FileEdit, LineEdit, Widget
from qtpy.QtWidgets import QCheckBox, QFormLayout, QPushButton, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.survival import may_have_events
from napari_msdamil.cohort.values import number
from napari_msdamil.core.declared import Setting, declared
from napari_msdamil.gui.common.controls import Text, button, collapsible, row, stack, tip
from napari_msdamil.gui.common.library import memorise, recall
from napari_msdamil.methods.settings import IMPORTING, Settings
from napari_msdamil.methods.table import METHODS
from napari_msdamil.methods.tasks import Classification, suggested_task
from napari_msdamil.methods.tasks.base import header_of

FILES = {"segmenter": {"mode": "r", "filter": "*.safetensors"}, "features": {"mode": "d"}}


class SettingsForm(QWidget):
    """The method, with all else folded away. What is left empty follows the method and the preset."""

    def __init__(self) -> None:
        super().__init__()
        self.fields = {name: field_for(name) for name in declared(Settings) if name != "ignore"}
        self.one_slide = self.fields.pop("one_slide_per_patient")
        self.task = self.fields.pop("task")
        self._task_row = row("Task", self.task.native)
        self._labels: tuple[object, ...] = ()
        self.baselines = QCheckBox("List the baselines among the methods")
        self.baselines.setToolTip(tip("The simpler methods that the papers compare their own with."))
        self.baselines.toggled.connect(self._list_methods)
        self.about = Text()
        self.reset_button = button("Back to the defaults", "Undo every change to the settings.", self._reset)
        self.encoders_button = QPushButton("…", toolTip=tip("List the known encoders."))
        controls = {name: each.native for name, each in self.fields.items() if name != "method"}
        controls["encoder"] = row(controls["encoder"], self.encoders_button)
        others = _aligned({self.fields[name]: control for name, control in controls.items()})
        self.advanced = collapsible(
            "Baselines, preset, encoder, scales, device, cluster and more.",
            self.baselines,
            others,
            self.reset_button,
        )
        stack(
            self,
            self.one_slide.native,
            self._task_row,
            row("Method", self.fields["method"].native),
            self.about,
            self.advanced,
        )
        self._inputs = {name: _input(each) for name, each in self.fields.items()}
        self._defaults = {name: each.value for name, each in self._inputs.items()}
        for field in self.fields.values():
            field.changed.connect(self._show_defaults)
        self.enter(recall("settings", dict))

    def remember(self) -> dict[str, Any]:
        """Open with these settings next time, and return them for `enter`. Features stay with one study."""
        memorise("settings", {name: each for name, each in self._changed().items() if name not in IMPORTING})
        return self._changed()

    def settings(self) -> Settings:
        return Settings(one_slide_per_patient=self.one_slide.value, task=self.task.value, **self._changed())

    def offer_task(self, cases: Sequence[Case]) -> None:
        """Ask for the task where the labels are numbers. Beside events they may be times, so none is set."""
        suggested = suggested_task(cases)
        has_events = may_have_events(cases)
        numeric = suggested != Classification.name or all(
            number(case.label or "") is not None for case in cases
        )
        labels = header_of(cases, "label"), suggested, has_events, numeric
        self._task_row.setVisible(numeric and bool(cases))
        if labels != self._labels:
            self._labels = labels
            self.task.value = suggested if numeric and cases and not has_events else None

    def _changed(self) -> dict[str, Any]:
        values = {name: each.value for name, each in self._inputs.items()}
        values |= {name: value.strip() for name, value in values.items() if isinstance(value, str)}
        return {name: value for name, value in values.items() if value != self._defaults[name]}

    def enter(self, values: dict[str, Any]) -> None:
        for name, value in (self._defaults | values).items():
            with suppress(KeyError, TypeError, ValueError):  # remembered by another release
                self._inputs[name].value = value
        self._show_defaults()

    def _reset(self) -> None:
        self.enter({})
        memorise("settings", {})

    def _list_methods(self) -> None:
        box = self.fields["method"].native
        for at in range(box.count()):
            method = METHODS[box.itemText(at)]
            is_baseline = not method.multi_scale and len(method.views) == 1
            is_listed = not is_baseline or self.baselines.isChecked() or at == box.currentIndex()
            box.view().setRowHidden(at, not is_listed)
            box.model().item(at).setEnabled(is_listed)

    def _show_defaults(self) -> None:
        self._list_methods()
        basic = {name: self.fields[name].value for name in ("method", "preset")}
        defaults = Settings(encoder=self.fields["encoder"].value.strip() or None, **basic).resolved()
        hidden = [self.fields[name].label for name in self._changed() if name != "method"]
        self.about.setText(defaults.recipe.about + f"\nNot the default: {', '.join(hidden)}." * bool(hidden))
        for name, field in self.fields.items():
            if isinstance(field, LineEdit) and (value := getattr(defaults, name)) is not None:
                values = value if isinstance(value, tuple) else [value]
                field.native.setPlaceholderText(",".join(map(str, values)))


def field_for(name: str) -> Widget:
    """Return the control for one of the `Settings`. Text is checked by them, as on the command line."""
    setting: Setting = declared(Settings)[name]
    options = {"label": setting.title, "tooltip": tip(setting.description)}
    if setting.choices:
        unset = [("default", None)] * (setting.default is None)
        choices = [*unset, *((each, each) for each in setting.choices)]
        return ComboBox(choices=choices, value=setting.default, **options)
    if setting.kind is bool and setting.default is None:
        return ComboBox(choices=[("default", None), ("yes", True), ("no", False)], **options)
    if setting.kind is bool:
        return CheckBox(value=setting.default, **options)
    if name not in FILES:
        return LineEdit(**options)
    field = FileEdit(**FILES[name], **options)
    field.choose_btn.text = "…"
    field.line_edit.min_width = 60
    return field


def _input(field: Widget) -> Widget:
    """A file's control has a path even when it is empty, so its text is read."""
    return field.line_edit if isinstance(field, FileEdit) else field


def _aligned(controls: dict[Widget, QWidget]) -> QWidget:
    layout = QFormLayout(form := QWidget())
    layout.setContentsMargins(0, 0, 0, 0)
    for field, control in controls.items():
        layout.addRow("" if isinstance(field, CheckBox) else field.label, control)
    return form
