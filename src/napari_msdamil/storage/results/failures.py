"""Why a slide's last run gave no result: a small file for each, until a later run succeeds."""

from pathlib import Path

from napari_msdamil.core.files import delete, write_file

FOLDER = "failures"
MOST_CHARACTERS = 2000


def note_failure(results: Path, key: str, reason: str | None) -> None:
    """Without a reason, the failure is over."""
    path = results / FOLDER / f"{key}.txt"
    if reason is None:
        delete(path)
        return
    write_file(path, reason)


def failures_in(results: Path) -> dict[str, str]:
    """Return the reasons by the cases' keys."""
    paths = (results / FOLDER).glob("*.txt")
    return {path.stem: reason for path in paths if (reason := failure_of(results, path.stem))}


def failure_of(results: Path, key: str) -> str | None:
    path = results / FOLDER / f"{key}.txt"
    if path.is_symlink() or not path.is_file():
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MOST_CHARACTERS)
