"""The form for a model's `Settings`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, LineEdit, SpinBox, Widget
from qtpy.QtCore import QRegularExpression
from qtpy.QtGui import QRegularExpressionValidator
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import data_folder
from napari_msdamil.gui.common.controls import Text, button, folded, stack, tip
from napari_msdamil.gui.common.library import memorise, recall
from napari_msdamil.methods.settings import CHOICES, RANGES, Settings

DEVICES = ("auto", "cpu", "cuda", "mps")
DEVICE_TIP = "auto takes an NVIDIA or Apple GPU if there is one."
ABOUT = {
    "ms-da-mil": "Attention at several scales; learns to ignore stain.",
    "da-mil": "Attention at one scale; learns to ignore stain.",
    "attention-mil": "Plain attention at one scale.",
    "patch": "Every patch takes its slide's label. A baseline.",
    "direct": "The mean score of the tiles near tumor.",
    "tumor": "The mean score of tiles that show only tumor.",
    "stroma": "The mean score of tiles that show only stroma.",
    "ts-ensemble": "The tumor and the stroma model together (ECDEDL).",
    "ts-ms-da-mil": "MS-DA-MIL on tumor and on stroma, together.",
}
FIELDS = {
    "method": ("Method", "\n".join(f"{name}: {about}" for name, about in ABOUT.items())),
    "preset": (
        "Preset",
        "fast keeps the encoder frozen, and suits a laptop. paper trains all of it: use a GPU.",
    ),
    "encoder": ("Encoder", "A timm name, an hf-hub: name, or the path of a file of weights."),
    "scales": ("Scales", "µm/px or magnifications, such as 0.5,1.0 or 20x,10x."),
    "positive": (
        "Positive class",
        "The class for precision, recall and F1. Without one, each class gets its own.",
    ),
    "folds": ("Folds", "How many parts the patients are split into for the held-out figure."),
    "epochs": ("Epochs", "Passes over the training slides."),
    "finetune": ("Fine-tune", "Train this many of the encoder's last stages. Slow without a GPU."),
    "stage": (
        "Encoder stage",
        "Read the frozen encoder at this stage, counted from 0, in place of its last.",
    ),
    "alpha": ("Adversary α", "The adversary's strength. Of several values, validation patients choose one."),
    "domain": ("Domain", "What the adversary tries to tell apart."),
    "normalise": ("Normalise colour", "Bring each slide's colour to one fixed target."),
    "augment": ("Stain views", "How many imitations of other laboratories to encode for each slide."),
    "regions": ("Patches a slide", "At most this many are trained on. Prediction uses all tissue."),
    "ensemble": ("Average folds", "Keep every fold's network and average them, or keep the first."),
    "weights": (
        "Ensemble weights",
        "Weigh tumor and stroma equally, or by how they do on validation patients.",
    ),
    "segmenter": (
        "Segmenter",
        "A file saved by Segment, for methods that use tumor and stroma. Empty: the starter.",
    ),
    "device": ("Device", DEVICE_TIP),
    "scheduler": (
        "Scheduler",
        "The address of a dask scheduler, as in tcp://HOST:8786, whose workers see the same files. "
        "Empty: this computer.",
    ),
    "precision": ("Precision", "auto uses 16-bit numbers where they are faster and agree with fp32."),
    "seed": ("Seed", "The same seed gives the same model."),
}
TEXTS, SWITCHES = ("encoder", "scales", "positive", "alpha", "scheduler"), ("normalise", "ensemble")
COUNTS = ("epochs", "finetune", "stage", "augment")
QT_MAX_INT = 2**31 - 1


class SettingsForm(QWidget):
    """The method and preset, with all else folded away. What is left empty follows those two."""

    def __init__(self) -> None:
        super().__init__()
        self.fields = {name: _field(name) for name in FIELDS}
        self.folder = FileEdit(mode="d", value=data_folder() / "models", label="Save in")
        self.folder.tooltip = tip("Each model and each evaluation gets a new folder in this one.")
        self.one_slide = CheckBox(text="Each slide is from a different patient")
        self.one_slide.tooltip = tip(
            "Confirms this for slides without a patient. If wrong, figures look too good."
        )
        method, preset, *others = self.fields.values()
        self._basic, self.about = Container(widgets=[method, preset], layout="horizontal"), Text()
        self._basic.margins = (0, 0, 0, 0)
        self.reset_button = button("Back to the defaults", "Undo every change to the settings.", self._reset)
        self.advanced = folded(
            "Encoder, scales, segmenter, device, cluster and more.",
            _aligned([self.folder, *others]),
            self.reset_button,
        )
        stack(self, self.one_slide.native, self._basic.native, self.about, self.advanced)
        self._kept = self.fields | {"folder": self.folder}
        self._defaults = self._entered()
        for field in self.fields.values():
            field.changed.connect(self._show_defaults)
        self._enter(recall("settings", dict))

    def remember(self) -> None:
        """Open with these settings next time. What one cohort's user has confirmed of it is not kept."""
        memorise("settings", self._changed())

    def settings(self) -> Settings:
        values = {name: _value(name, field) for name, field in self.fields.items()}
        given = {name: value for name, value in values.items() if value is not None}
        return Settings(one_slide_per_patient=self.one_slide.value, **given)

    def out(self) -> Path:
        if not (text := self.folder.line_edit.value.strip()):
            raise InputError("Choose a folder to save in, under Advanced settings.")
        return Path(text).expanduser().absolute()

    def _entered(self) -> dict[str, Any]:
        return {name: getattr(field, "line_edit", field).value for name, field in self._kept.items()}

    def _changed(self) -> dict[str, Any]:
        return {name: value for name, value in self._entered().items() if value != self._defaults[name]}

    def _enter(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            with suppress(KeyError, TypeError, ValueError):  # remembered by another release
                getattr(self._kept[name], "line_edit", self._kept[name]).value = value
        self._show_defaults()

    def _reset(self) -> None:
        self._enter(self._defaults)
        memorise("settings", {})

    def _show_defaults(self) -> None:
        defaults = Settings(self.fields["method"].value, self.fields["preset"].value).resolved()
        hidden = [FIELDS[name][0] for name in self._changed() if name not in ("method", "preset", "folder")]
        self.about.setText(ABOUT[defaults.method] + f"\nNot the default: {', '.join(hidden)}." * bool(hidden))
        for name in TEXTS + COUNTS:
            value = getattr(defaults, name)
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            self.fields[name].native.setPlaceholderText("" if value is None else text)


def _field(name: str) -> Widget:
    label, tooltip = FIELDS[name]
    default, options = getattr(Settings, name), {"label": label, "tooltip": tip(tooltip)}
    if name in TEXTS + COUNTS:
        field = LineEdit(**options)
        if name in COUNTS:
            field.native.setValidator(
                QRegularExpressionValidator(QRegularExpression("[0-9]{0,9}"), field.native)
            )
        return field
    if name in SWITCHES:
        return ComboBox(choices=[("default", None), ("yes", True), ("no", False)], **options)
    if name in CHOICES or name == "device":
        return ComboBox(choices=CHOICES.get(name, DEVICES), value=default, **options)
    if name == "segmenter":
        return FileEdit(mode="r", filter="*.safetensors", **options)
    low, high = RANGES[name]
    return SpinBox(min=low, max=min(high, QT_MAX_INT), value=default, **options)


def _value(name: str, field: Widget) -> Any:
    if not isinstance(field, LineEdit | FileEdit):
        return field.value
    text = getattr(field, "line_edit", field).value.strip()
    return int(text) if text and name in COUNTS else text or None


def _aligned(fields: list[Widget]) -> QWidget:
    layout = QFormLayout(form := QWidget())
    layout.setContentsMargins(0, 0, 0, 0)
    for field in fields:
        layout.addRow(field.label, field.native)
        if isinstance(field, FileEdit):
            field.choose_btn.text, field.line_edit.min_width = "…", 60
    return form
