"""The options of the settings and of the columns, and the reading of a cohort, which commands share."""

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

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
Columns = dict[str, Any]
"""Fields of `Choices`."""


def read_cases(
    inputs: list[Path], mpp: float | None, columns: Columns | None = None, features: Any = None
) -> list["msd.Case"]:
    """With `features`, the slides may be absent."""
    from napari_msdamil.cohort.columns import Choices
    from napari_msdamil.storage.cases.inputs import as_cases

    return as_cases(inputs, Choices(**columns or {}), notes_only(), mpp=mpp, need_slides=not features)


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


def with_settings(*leave_out: str) -> Decorator:
    """Give a command an option for each setting, and pass it the values as its parameter `settings`."""
    own = {
        name: (options.of_setting(name), getattr(Settings, name))
        for name in options.SETTINGS
        if name not in leave_out
    }
    return _with_options("settings", own, Settings)


def with_columns(*leave_out: str) -> Decorator:
    """Give a command the options that name a table's columns, and pass it their values as `columns`."""
    own = {name: (kind, None) for name, kind in options.COLUMNS.items() if name not in leave_out}
    return _with_options("columns", own, dict)


def _with_options(parameter: str, added: dict[str, tuple[Any, Any]], build: Callable[..., Any]) -> Decorator:
    """Put options, each an annotation and a default, in the place of one parameter that `build` makes."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            built = build(**{name: values.pop(name) for name in added})
            command(**{parameter: built}, **values)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=keyword) for each in own if each.name != parameter]
        for name, (annotation, default) in added.items():
            parameters.append(inspect.Parameter(name, keyword, default=default, annotation=annotation))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
