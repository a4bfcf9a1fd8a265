"""The options of every command that takes `Settings`, written once."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any

import napari_msdamil as msd
from napari_msdamil.cli import options
from napari_msdamil.cli.console import notes_only
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.settings import Settings


def read_cases(
    inputs: list[Path], mpp: float | None, *columns: Any, features: Any = None
) -> list["msd.Case"]:
    """`columns` are the fields of `Choices`, in order. With `features`, the slides may be absent."""
    from napari_msdamil.cohort.columns import Choices
    from napari_msdamil.storage.cases.inputs import as_cases

    return as_cases(inputs, Choices(*columns), notes_only(), mpp=mpp, need_slides=not features)


def reviewed(cases: list["msd.Case"], reviews: Path | None) -> list["msd.Case"]:
    if reviews is None:
        return cases

    return msd.apply_reviews(cases, reviews)


@contextmanager
def model_target(out: Path, overwrite: bool, progress: Progress) -> Iterator[None]:
    """Raise at once unless a model can be saved at `out`. Another run with the same `out` waits."""
    from napari_msdamil.storage.lock import sole_writer
    from napari_msdamil.storage.models.model import check_target

    check_target(out, overwrite=overwrite)
    lock = out.resolve().with_name(f".{out.resolve().name}.lock")
    with sole_writer(lock.parent, progress, lock.name):
        try:
            check_target(out, overwrite=overwrite)
            yield
        finally:
            with suppress(OSError):  # Windows deletes no open file
                lock.unlink()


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
