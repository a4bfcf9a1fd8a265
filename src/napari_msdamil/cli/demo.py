"""The command that shows the whole job on synthetic slides."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_msdamil.cli import options
from napari_msdamil.cli.console import progress_bars

LIGHT: dict[str, Any] = {"encoder": "resnet18.a1_in1k", "stage": 2}


def demo(
    out: options.Out = Path("msdamil-demo"),
    no_gui: Annotated[bool, typer.Option("--no-gui", help="Only write the result and a picture.")] = False,
    encoder: Annotated[
        str | None, typer.Option(help="As for train. By default the demo uses the first half of ResNet18.")
    ] = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
) -> None:
    """Train on a synthetic cohort, predict an unseen slide, and open napari on the result."""
    from napari_msdamil.demo.run import run_demo
    from napari_msdamil.methods.settings import Settings

    chosen = {"encoder": encoder} if encoder else LIGHT
    with progress_bars() as progress:
        done = run_demo(out, Settings(device=device, seed=seed, augment=0, **chosen), progress)
    typer.echo(done.summary)
    if no_gui:
        return
    from napari_msdamil.gui.launch import has_display, launch_demo

    if has_display():
        launch_demo(done.case, done.model, done.result)
    else:
        typer.echo(f'There is no display. Where there is one, run: msdamil view --result "{done.result}"')
