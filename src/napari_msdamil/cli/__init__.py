"""The `msdamil` command. A command's workflow is imported on first use, so that help is instant."""

import io
import sys

import typer

from napari_msdamil.cli import (
    cache,
    compare,
    demo,
    encoders,
    evaluate,
    export,
    models,
    patterns,
    review,
    segment,
    slides,
    table,
)
from napari_msdamil.cli.console import BAD_INPUT, complain
from napari_msdamil.core.errors import InputError, explain, is_out_of_memory

app = typer.Typer(
    help="Classify whole-slide images from one diagnosis per slide. For research, not diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    slides.view,
    slides.info,
    slides.tissue,
    encoders.encoders,
    models.embed,
    models.train,
    patterns.patterns,
    models.predict,
    models.adapt,
    evaluate.evaluate,
    evaluate.validate,
    models.models,
    segment.segment,
    compare.compare,
    review.review,
    review.readers,
    review.retrain,
    table.table,
    table.plot,
    export.export,
    export.figure,
    export.paper,
    cache.cache,
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a code page such as cp932 has no µ
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        if not (isinstance(error, InputError | OSError) or is_out_of_memory(error)):
            raise
        complain(explain(error))
        sys.exit(BAD_INPUT)
