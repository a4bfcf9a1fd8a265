"""The options of every command that takes `Settings`, written once."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_msdamil.cli import options
from napari_msdamil.cli.console import notes_only
from napari_msdamil.methods.settings import Settings

if TYPE_CHECKING:
    from napari_msdamil.cohort.case import Case


def read_cases(inputs: list[Path], mpp: float | None, *columns: Any) -> list["Case"]:
    """`columns` are the fields of `Choices`, in order."""
    from napari_msdamil.cohort.columns import Choices
    from napari_msdamil.cohort.inputs import gather

    return gather(inputs, mpp, Choices(*columns), notes_only())


def reviewed(cases: list["Case"], reviews: Path | None) -> list["Case"]:
    if reviews is None:
        return cases
    from napari_msdamil.workflows.review.corrections import apply_reviews

    return apply_reviews(cases, reviews)


def with_settings(*leave_out: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each setting, and pass it the values as its parameter `settings`."""
    names = [name for name in options.SETTINGS if name not in leave_out]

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
            inspect.Parameter(
                name, keyword, default=getattr(Settings, name), annotation=options.of_setting(name)
            )
            for name in names
        ]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own + added}
        return run

    return decorate
