"""Progress bars, messages and exit statuses."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from napari_msdamil.core.progress import Note, Progress, Step

SOME_FAILED, BAD_INPUT = 1, 2
MOST_BARS = 6


def tell_device(device: str, scheduler: str | None = None) -> None:
    """A scheduler's workers choose their own."""
    if not scheduler:
        from napari_msdamil.encoding.device import describe_device

        typer.echo(describe_device(device), err=True)


def complain(message: str) -> None:
    typer.echo(f"Error: {message}", err=True)


def notes_only() -> Progress:
    """Return a `Progress` for quick work, which prints notes on standard error."""
    return Progress(lambda event: typer.echo(event.text, err=True) if isinstance(event, Note) else None)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a `Progress` that draws a bar for each stage, and prints notes, on standard error."""
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with rich.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        tasks: dict[str, rich.TaskID] = {}

        def listen(event: object) -> None:
            if isinstance(event, Step):
                if event.stage not in tasks:
                    tasks[event.stage] = bars.add_task(event.stage)
                    if len(tasks) > MOST_BARS:
                        bars.remove_task(tasks.pop(next(iter(tasks))))
                if not event.done:
                    bars.reset(tasks[event.stage])
                bars.update(tasks[event.stage], completed=event.done, total=event.total)
            elif isinstance(event, Note):
                bars.console.print(event.text, markup=False, highlight=False, soft_wrap=True)

        yield Progress(listen)
