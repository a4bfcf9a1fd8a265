"""The options of every command that takes `Settings`, written once."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from napari_msdamil.cli import options
from napari_msdamil.methods.settings import METHODS, Settings

if TYPE_CHECKING:
    from napari_msdamil.cohort.case import Case

OPTIONS: dict[str, Any] = {
    "method": Annotated[str, Option(help=", ".join(METHODS) + ".")],
    "preset": Annotated[str, Option(help="fast trains on a frozen encoder; paper trains it end to end.")],
    "encoder": Annotated[str | None, Option(help="A timm name, hf-hub:REPO, a timm folder or NAME=WEIGHTS.")],
    "scales": Annotated[str | None, Option(help="µm/px such as 0.5,1.0, or 20x,10x.")],
    "positive": Annotated[str | None, Option(help="The class whose precision, recall and F1 are shown.")],
    "one_slide_per_patient": Annotated[
        bool, Option("--one-slide-per-patient", help="Confirm that slides without a patient share none.")
    ],
    "folds": Annotated[int, Option(help="Folds of the held-out figures.")],
    "seed": options.Seed,
    "device": options.Device,
    "scheduler": options.Scheduler,
    "epochs": Annotated[int | None, Option(help="Epochs of each stage.")],
    "finetune": Annotated[
        int | None, Option(help="Train the encoder's last N stages, by the paper's protocol.")
    ],
    "stage": Annotated[int | None, Option(help="Read the frozen encoder at this stage, from 0.")],
    "alpha": Annotated[
        str | None, Option(help="The adversary's strength; of several, validation picks one.")
    ],
    "domain": Annotated[str, Option(help="What the adversary hides: patient or site.")],
    "normalise": Annotated[bool | None, Option(help="Normalise each slide's colour.", show_default=False)],
    "augment": Annotated[int | None, Option(help="Augmented views to encode for each training slide.")],
    "regions": Annotated[int, Option(help="The most patches of a slide to train on, at the finest scale.")],
    "ensemble": Annotated[bool | None, Option(help="Average all folds' networks.", show_default=False)],
    "weights": Annotated[str, Option(help="Of tumor and stroma: equal, or from validation.")],
    "segmenter": Annotated[str | None, Option(help="A saved segmenter, in place of the starter.")],
    "precision": Annotated[str, Option(help="auto, or fp32 for no reduced precision.")],
}


def reviewed_cases(cohort: Path, mpp: float | None, reviews: Path | None) -> list["Case"]:
    from napari_msdamil.cohort.inputs import gather

    cases = gather([cohort], mpp)
    if reviews is None:
        return cases
    from napari_msdamil.workflows.review.corrections import apply_reviews

    return apply_reviews(cases, reviews)


def with_settings(*leave_out: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each setting, and pass it the values as its parameter `settings`."""
    names = [name for name in OPTIONS if name not in leave_out]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**values: Any) -> None:
            settings = Settings(**{name: values.pop(name) for name in names})
            command(settings=settings, **values)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [
            each.replace(kind=keyword)
            for each in inspect.signature(command).parameters.values()
            if each.name != "settings"
        ]
        added = [
            inspect.Parameter(name, keyword, default=getattr(Settings, name), annotation=OPTIONS[name])
            for name in names
        ]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own + added}
        return run

    return decorate
