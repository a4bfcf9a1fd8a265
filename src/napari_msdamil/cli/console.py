"""Progress bars, messages and exit statuses."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from napari_msdamil.core.progress import Interim, Note, Progress, Step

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
    """Yield a `Progress` that draws a bar for each stage, and prints notes, on standard error.

    A terminal shows the latest `Interim` under the bars. A log gets the first of each run of them.
    """
    from rich import progress as rich
    from rich.console import Console, RenderableType
    from rich.text import Text

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
    )
    interim = Text()

    class Bars(rich.Progress):
        def get_renderables(self) -> Iterator[RenderableType]:
            yield from super().get_renderables()
            if interim and self.console.is_terminal:
                yield interim.copy()

    with Bars(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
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
                for task in bars.tasks:  # a stage of unknown length is over when another begins
                    task.visible = bool(task.total) or task.id == tasks[event.stage]
                return
            is_logged = isinstance(event, Interim) and not (interim or bars.console.is_terminal)
            interim.plain = str(event) if isinstance(event, Interim) else ""
            if line := event.text if isinstance(event, Note) else interim.plain * is_logged:
                bars.console.print(line, markup=False, highlight=False, soft_wrap=True)

        try:
            yield Progress(listen)
        finally:
            interim.plain = ""
