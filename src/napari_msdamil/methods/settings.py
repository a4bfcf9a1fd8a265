"""Every setting of a model, declared once. Imports neither NumPy nor torch."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from napari_msdamil.core.declared import setting, validate
from napari_msdamil.core.errors import InputError
from napari_msdamil.encoding.table import DEFAULT, find_row
from napari_msdamil.methods.patterns.rule import Rule, parse_rules
from napari_msdamil.methods.table import METHODS, TASK_NAMES, Method

SCALE_RANGE = (0.1, 32.0)
MOST_SCALES = 8
IMPORTING = ("features", "patch_side")
UNRECORDED = ("scheduler", *IMPORTING)
MOST_FOLDS = 1000
"""Leaving out each site makes a fold of each, and TCGA has hundreds."""
DRAFT_PATCHES = 64


def parse_scales(scales: str | float | Iterable[str | float]) -> tuple[float, ...]:
    """Return µm/px from "0.5,1.0", "20x,10x" or numbers. 10x is 1.0 µm/px."""
    low, high = SCALE_RANGE
    with suppress(ValueError, ZeroDivisionError):
        values = [10 / float(word[:-1]) if word.endswith("x") else float(word) for word in _words(scales)]
        if 0 < len(values) <= MOST_SCALES and all(low <= value <= high for value in values):
            return tuple(dict.fromkeys(round(value, 4) for value in values))
    raise InputError(
        f"scales must be 1 to {MOST_SCALES} values between {low} and {high} µm/px, "
        f"such as 0.5,1.0 or 20x,10x, not {scales!r:.80}."
    )


def parse_folders(folders: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """Return whole paths. In one text, ";" parts them."""
    if isinstance(folders, str | os.PathLike):
        folders = [folders] if Path(folders).exists() else os.fspath(folders).split(";")
    texts = filter(None, (os.fspath(each).strip() for each in folders))
    return tuple(dict.fromkeys(str(Path(text).expanduser().absolute()) for text in texts))


def _parse_alpha(alpha: str | float | Iterable[str | float]) -> tuple[float, ...]:
    with suppress(ValueError):
        if (values := tuple(map(float, _words(alpha)))) and all(0 <= each < float("inf") for each in values):
            return values
    raise InputError(f"alpha must be numbers of 0 or more, such as 0.1,1, not {alpha!r:.80}.")


def _parse_share(share: str | float) -> float:
    """Accept 0.95, 95 and 95%."""
    with suppress(ValueError):
        value = float(str(share).removesuffix("%"))
        if 0 < (value := value / 100 if value > 1 else value) <= 1:
            return value
    raise InputError(f"sensitivity must lie above 0 and at most at 1, such as 0.95, not {share!r:.80}.")


def _words(values: str | float | Iterable[str | float]) -> list[str]:
    text = str(values) if isinstance(values, str | float | int) else " ".join(map(str, values))
    return text.lower().replace(",", " ").split()


@dataclass(frozen=True)
class Settings:
    """How to train. None stands for the default of the method and preset; `resolved` fills those in."""

    method: str = setting("ms-da-mil", "Method", "Which of the papers' methods to train.", choices=METHODS)
    preset: str = setting(
        "fast",
        "Preset",
        "fast keeps the encoder frozen; paper trains it, on a GPU.",
        choices=("fast", "paper"),
    )
    head: str = setting(
        "auto",
        "Head",
        "ridge is a linear model, and network the paper's. auto tries both if there are over 300 patients.",
        choices=("auto", "ridge", "network"),
    )
    encoder: str | None = setting(
        None, "Encoder", "A name from `msdamil encoders` or timm, hf-hub:REPO, or NAME=WEIGHTS.", parse=str
    )
    features: tuple[str, ...] | None = setting(
        None,
        "Imported features",
        "A folder of features from TRIDENT, CLAM or STAMP, in place of an encoder. Give one for each scale.",
        parse=parse_folders,
    )
    patch_side: float | None = setting(
        None,
        "Patch side",
        "The side of imported patches in the slide's pixels, where their files do not state it.",
        limits=(8, 2**16),
    )
    scales: tuple[float, ...] | None = setting(
        None,
        "Scales",
        "µm/px such as 0.5,1.0, or 20x,10x. Some methods take only the first.",
        parse=parse_scales,
    )
    draft: bool = setting(
        False,
        "Stop at the draft",
        f"Make only a quick draft, from {DRAFT_PATCHES} patches a slide. A full run later reuses its work.",
    )
    seed: int = setting(0, "Seed", "The same seed gives the same result.", limits=(0, 2**32 - 1))
    device: str = setting("auto", "Device", "auto, cpu, mps, cuda or cuda:N. auto prefers a GPU.", parse=str)
    epochs: int | None = setting(
        None,
        "Epochs",
        "Passes over the slides in each stage.",
        limits=(1, 10_000),
    )
    folds: int = setting(5, "Folds", "How many parts the patients are split into.", limits=(2, MOST_FOLDS))
    task: str | None = setting(
        None, "Task", "Whether the label is a class, a number or a time to an event.", choices=TASK_NAMES
    )
    positive: str | None = setting(
        None, "Positive class", "The class whose sensitivity, specificity and precision are shown.", parse=str
    )
    sensitivity: float | None = setting(
        None,
        "Wanted sensitivity",
        "Such as 0.95. The positive class gets a threshold for it, chosen on validation patients.",
        parse=_parse_share,
    )
    patient_rule: str = setting(
        "mean",
        "Patient rule",
        "A patient's score is the mean of their slides, or that of the most positive one.",
        choices=("mean", "any"),
    )
    one_slide_per_patient: bool = setting(
        False, "Each slide is from a different patient", "Confirm that slides without a patient share none."
    )
    finetune: int | None = setting(
        None, "Fine-tune", "Train the encoder's last N stages, by the paper's protocol.", limits=(1, 100)
    )
    stage: int | None = setting(None, "Encoder stage", "Read the frozen encoder at this stage, from 0.")
    alpha: tuple[float, ...] | None = setting(
        None, "Adversary α", "The adversary's strength. Of several, validation picks one.", parse=_parse_alpha
    )
    domain: str = setting(
        "auto",
        "Domain",
        "What the adversary hides. auto takes the site where there are several, except in preset paper.",
        choices=("auto", "patient", "site"),
    )
    clean_patches: bool = setting(True, "Clean patches only", "Leave out patches with ink or removed tissue.")
    ignore: tuple[Rule, ...] | None = setting(
        None,
        "Ignored tissue",
        "The file of a rule from `msdamil patterns`, or several with ; between. A study has its own.",
        parse=parse_rules,
    )
    normalise: bool | None = setting(None, "Normalise colour", "Bring each slide's colour to one target.")
    augment: int | None = setting(
        None, "Stain views", "Imitations of other laboratories to encode for each slide.", limits=(0, 16)
    )
    regions: int = setting(
        5000,
        "Patches a slide",
        "The most patches of a slide to train on, at the finest scale.",
        limits=(1, 100_000),
    )
    ensemble: bool | None = setting(None, "Average folds", "Average all folds' networks, or keep the first.")
    weights: str = setting(
        "equal", "Ensemble weights", "How tumor and stroma are weighed.", choices=("equal", "validation")
    )
    segmenter: str | None = setting(
        None, "Segmenter", "A saved segmenter or the word starter, in place of the study's.", parse=str
    )
    precision: str = setting(
        "auto", "Precision", "auto uses 16-bit numbers where they agree with fp32.", choices=("auto", "fp32")
    )
    scheduler: str | None = setting(
        None, "Scheduler", "Spread the work over a dask scheduler's workers, as in tcp://HOST:8786."
    )

    def __post_init__(self) -> None:
        validate(self)
        if self.trains_encoder and (self.augment or self.stage is not None):
            raise InputError("augment and stage are for a frozen encoder: preset fast, without finetune.")
        if self.trains_encoder and self.head == "ridge":
            raise InputError("The head ridge is for a frozen encoder: preset fast, without finetune.")
        if self.trains_encoder and self.ignore:
            raise InputError("Ignoring tissue needs a frozen encoder: preset fast, without finetune.")
        if self.trains_encoder and self.draft:
            raise InputError("A draft needs a frozen encoder: preset fast, without finetune.")

    @property
    def recipe(self) -> Method:
        return METHODS[self.method]

    @property
    def title(self) -> str:
        return self.method + " draft" * self.draft

    @property
    def trains_encoder(self) -> bool:
        """This chooses the defaults and the `Protocol`. All other code asks the protocol."""
        return self.preset == "paper" or self.finetune is not None

    def resolved(self) -> "Resolved":
        """Return these settings with every default written out."""
        paper = self.recipe.paper
        values: dict[str, Any] = {"encoder": DEFAULT, "scales": paper.scales, "epochs": 8}
        values |= {"alpha": None, "normalise": True, "augment": 1, "ensemble": True}
        if self.trains_encoder:
            values |= {"encoder": "resnet50.a1_in1k", "epochs": paper.epochs, "alpha": (0.001, 0.0001)}
            values |= {"normalise": False, "augment": 0, "ensemble": False}
        if (row := find_row(self.encoder or "")) and row.pathology:
            values |= {"normalise": False, "augment": 0}
        if self.preset == "paper":
            values["encoder"] = paper.encoder
        values |= {name: value for name, value in vars(self).items() if value is not None}
        if not self.recipe.multi_scale:
            values["scales"] = values["scales"][:1]
        if not self.recipe.adversary:
            values["alpha"] = (0.0,)
        if self.draft:
            values |= {"regions": min(self.regions, DRAFT_PATCHES), "augment": 0}
        return Resolved(**values)


class Resolved(Settings):
    """Settings in which no default is left open, but for what depends on the cohort: the α and the domain."""

    encoder: str
    scales: tuple[float, ...]
    epochs: int
    normalise: bool
    augment: int
    ensemble: bool

    @property
    def patch_size(self) -> int:
        return self.recipe.paper.patch_size

    def recorded(self) -> dict[str, Any]:
        """Return the settings as a model or a report keeps them: with no address or folder."""
        return {name: value for name, value in asdict(self).items() if name not in UNRECORDED}
