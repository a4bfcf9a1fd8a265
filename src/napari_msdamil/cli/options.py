"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[
    list[Path], Argument(metavar="INPUT...", help="Slides, folders of slides or cohort tables.")
]
Out = Annotated[Path, Option(help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what an earlier run wrote there.")]
Mpp = Annotated[float | None, Option(help="µm/px of the slides, in place of what their files state.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread the work over this dask scheduler's workers.")
]
Reviews = Annotated[
    Path | None,
    Option(metavar="DIR", help="Use the labels as they were corrected in this folder of results."),
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
