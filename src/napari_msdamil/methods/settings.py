"""Every setting of a model, and the members that each method stands for. Imports no torch."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from napari_msdamil.core.errors import InputError


@dataclass(frozen=True)
class Method:
    """A row of either paper's table. The model has one member for each view of the tissue."""

    views: tuple[str, ...]
    pooling: str
    adversary: bool = False
    multi_scale: bool = False
    near_tumor: bool = False


METHODS = {
    "ms-da-mil": Method(("whole",), "attention", adversary=True, multi_scale=True),
    "da-mil": Method(("whole",), "attention", adversary=True),
    "attention-mil": Method(("whole",), "attention"),
    "patch": Method(("whole",), "log-mean"),
    "direct": Method(("whole",), "mean", near_tumor=True),
    "tumor": Method(("tumor",), "mean", near_tumor=True),
    "stroma": Method(("stroma",), "mean", near_tumor=True),
    "ts-ensemble": Method(("tumor", "stroma"), "mean", near_tumor=True),
    "ts-ms-da-mil": Method(("tumor", "stroma"), "attention", True, multi_scale=True, near_tumor=True),
}
PRESETS = ("fast", "paper")
CHOICES = {
    "method": tuple(METHODS),
    "preset": PRESETS,
    "domain": ("patient", "site"),
    "weights": ("equal", "validation"),
    "precision": ("auto", "fp32"),
}
RANGES = {
    "seed": (0, 2**32 - 1),
    "folds": (2, 20),
    "epochs": (1, 10_000),
    "finetune": (1, 100),
    "augment": (0, 16),
    "regions": (1, 100_000),
}
SCALE_RANGE, MOST_SCALES, MOST_CLASSES = (0.1, 32.0), 8, 100


@dataclass(frozen=True)
class Settings:
    """How to train. None stands for the default of the method and preset; `resolved` fills those in."""

    method: str = "ms-da-mil"
    preset: str = "fast"
    encoder: str | None = None
    scales: tuple[float, ...] | None = None
    """µm/px. A method with one scale takes the first."""
    seed: int = 0
    device: str = "auto"
    epochs: int | None = None
    folds: int = 5
    positive: str | None = None
    one_slide_per_patient: bool = False
    finetune: int | None = None
    """Train only the backbone's last N stages, otherwise as preset `paper` does."""
    stage: int | None = None
    """Read the frozen backbone at this stage, counted from 0, in place of its last."""
    alpha: tuple[float, ...] | None = None
    """The adversary's strength α. Of several, each fold takes the best on its validation patients."""
    domain: str = "patient"
    normalise: bool | None = None
    augment: int | None = None
    """How many imitations of other laboratories to encode for each training slide."""
    regions: int = 5000
    """At most this many patches of a slide, at the finest scale, are trained on."""
    ensemble: bool | None = None
    """Keep every fold's network and average them, or keep the first."""
    weights: str = "equal"
    segmenter: str | None = None
    precision: str = "auto"
    scheduler: str | None = None
    """The address of a dask scheduler whose workers do the slides and folds."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        for name, (low, high) in RANGES.items():
            if getattr(self, name) is not None and not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must lie between {low} and {high}, not {getattr(self, name)}.")
        for name, parse in (
            ("scales", parse_scales),
            ("alpha", _parse_alpha),
            ("encoder", str),
            ("segmenter", str),
        ):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, parse(getattr(self, name)))
        if self.reads_pixels and (self.augment or self.stage is not None):
            raise InputError("augment and stage are for a frozen encoder: preset fast, without finetune.")

    @property
    def recipe(self) -> Method:
        return METHODS[self.method]

    @property
    def reads_pixels(self) -> bool:
        """Whether the backbone is trained, by the paper's protocol, and so no features can be kept."""
        return self.preset == "paper" or self.finetune is not None

    @property
    def patch_size(self) -> int:
        return 256 if self.recipe.pooling == "mean" else 224

    def recorded(self) -> dict[str, Any]:
        """Return the settings as a model or a report keeps them: with no address."""
        return {name: value for name, value in asdict(self).items() if name != "scheduler"}

    def resolved(self) -> "Settings":
        """Return these settings with every default written out."""
        tiles, paper = self.recipe.pooling == "mean", self.reads_pixels
        paper_encoder = "mobilenetv2_100.ra_in1k" if tiles else "vgg16.tv_in1k"
        defaults: dict[str, Any] = {
            "encoder": paper_encoder if self.preset == "paper" else "resnet50.a1_in1k",
            "scales": (0.91,) if tiles else (0.5, 1.0),
            "epochs": (256 if tiles else 10) if paper else 20,
            "alpha": (0.001, 0.0001) if paper else (0.02,),
            "normalise": not paper,
            "augment": 0 if paper else 2,
            "ensemble": not paper,
        }
        values = {
            name: default if getattr(self, name) is None else getattr(self, name)
            for name, default in defaults.items()
        }
        if not self.recipe.multi_scale:
            values["scales"] = values["scales"][:1]
        if not self.recipe.adversary:
            values["alpha"] = (0.0,)
        return replace(self, **values)


def parse_scales(scales: str | float | Iterable[str | float]) -> tuple[float, ...]:
    """Return µm/px from "0.5,1.0", "20x,10x" or numbers. 10x is 1.0 µm/px."""
    try:
        values = [10 / float(word[:-1]) if word.endswith("x") else float(word) for word in _words(scales)]
    except (ValueError, ZeroDivisionError):
        values = []
    low, high = SCALE_RANGE
    if not 0 < len(values) <= MOST_SCALES or not all(low <= value <= high for value in values):
        raise InputError(
            f"scales must be 1 to {MOST_SCALES} values between {low} and {high} µm/px, "
            f"such as 0.5,1.0 or 20x,10x, not {scales!r}."
        )
    return tuple(dict.fromkeys(round(value, 4) for value in values))


def _parse_alpha(alpha: str | float | Iterable[str | float]) -> tuple[float, ...]:
    try:
        values = tuple(map(float, _words(alpha)))
    except ValueError:
        values = ()
    if not values or not all(0 <= value < math.inf for value in values):
        raise InputError(f"alpha must be numbers of 0 or more, such as 0.1,1, not {alpha!r}.")
    return values


def _words(values: str | float | Iterable[str | float]) -> list[str]:
    text = str(values) if isinstance(values, str | float | int) else " ".join(map(str, values))
    return text.lower().replace(",", " ").split()
