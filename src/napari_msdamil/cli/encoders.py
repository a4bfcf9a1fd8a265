"""The command that lists the known encoders."""

from pathlib import Path
from typing import Annotated

import typer

from napari_msdamil.cli import options
from napari_msdamil.cli.console import progress_bars, tell_device
from napari_msdamil.cli.training import read_cases
from napari_msdamil.core.wording import aligned
from napari_msdamil.methods.settings import Settings


def encoders(
    cohort: Annotated[
        Path | None, typer.Argument(help="Add the time that encoding this cohort for training takes here.")
    ] = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
) -> None:
    """List the known encoders: their size and licence, whether they are gated, and whether they are here."""
    from napari_msdamil.encoding.listing import listing

    seconds = None
    if cohort:
        cases = read_cases([cohort], mpp)
        from napari_msdamil.workflows.encoders import encoding_seconds

        tell_device(device)
        with progress_bars() as progress:
            seconds = encoding_seconds(cases, Settings(device=device), progress)
    typer.echo("\n".join(aligned(listing(seconds))))
    typer.echo("\nFor a gated one, accept its terms on huggingface.co, then log in with `hf auth login`.")
