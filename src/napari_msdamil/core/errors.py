"""Errors whose text is written for the user."""

from collections.abc import Sequence
from dataclasses import dataclass

MOST_LISTED, MOST_IN_A_LINE = 50, 20


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names it and the cause."""


class SlideError(InputError):
    """One slide cannot be read or scored. A batch records this and goes on."""


class NewerFormat(InputError):
    """A later release wrote this. It is not damaged, so nothing may replace it unasked."""


class Cancelled(Exception):
    """The user stopped the work."""


@dataclass(frozen=True)
class Failure:
    """Why one slide of a batch has no outcome."""

    reason: str


def listed(heading: str, problems: Sequence[str]) -> str:
    """Return a message with one problem to a line."""
    more = [f"and {len(problems) - MOST_LISTED:,} more"] if len(problems) > MOST_LISTED else []
    return "\n  ".join([heading, *problems[:MOST_LISTED], *more])


def some_of(heading: str, names: Sequence[str]) -> str:
    """Return one line that counts the names, and shows the first of them."""
    shown = ", ".join(names[:MOST_IN_A_LINE]) + ", …" * (len(names) > MOST_IN_A_LINE)
    return f"{heading}: {len(names):,} ({shown})."


def is_out_of_memory(error: BaseException) -> bool:
    """Torch reports this as a plain RuntimeError on the CPU and on MPS, and for some of CUDA's libraries."""
    words = (
        "out of memory",
        "can't allocate memory",
        "not enough memory",
        "bad_alloc",
        "bad allocation",
        "_ALLOC_FAILED",
    )
    named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return named or (isinstance(error, RuntimeError) and any(each in str(error) for each in words))


def is_held(error: OSError) -> bool:
    """While another program has a file open, Windows denies access or reports a sharing violation."""
    return getattr(error, "winerror", None) in (5, 32, 33)


def explain(error: BaseException) -> str:
    """Return a plain message for any error."""
    if isinstance(error, InputError):
        return str(error)
    if is_out_of_memory(error):
        return "Out of memory. Close other programs, or choose a smaller encoder or another device."
    if isinstance(error, OSError) and is_held(error):
        path = error.filename2 or error.filename
        return f"{path}: it cannot be changed. If it is open in another program, such as Excel, close it."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
