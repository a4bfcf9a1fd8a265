"""The command that shows, limits and clears the cache."""

from collections import Counter
from typing import Annotated

import typer

from napari_msdamil.core.errors import InputError


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that no running job is using.")] = False,
    limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Set the size limit, such as 200GB.")
    ] = None,
) -> None:
    """Show where the cache lies and what it holds, set its size limit, or clear it."""
    from rich.filesize import decimal

    from napari_msdamil.cache import eviction
    from napari_msdamil.core.files import cache_folder

    size = None if limit is None else _parse_size(limit)
    if clear and (left := eviction.shrink(0)):
        typer.echo(f"{decimal(left)} are in use, and stay.")
    if size is not None:
        eviction.set_limit(size)
    sizes: Counter[str] = Counter()
    for entry in eviction.entries():
        sizes[entry.kind] += entry.size
    typer.echo(f"{cache_folder()}: {decimal(sizes.total())} of at most {decimal(eviction.limit())}")
    for kind, each in (+sizes).most_common():
        typer.echo(f"{decimal(each):>12}  {kind}")


def _parse_size(text: str) -> int:
    """A bare number is refused: whoever types 200 does not mean to shrink the cache to 200 bytes."""
    from dask.utils import parse_bytes

    try:
        if text[:1].isdigit() and text[-1].isalpha():
            return parse_bytes(text)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"The limit must be a size with its unit, such as 200GB, not {text!r}.")
