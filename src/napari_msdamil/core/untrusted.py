"""Reading folders that someone else may have made: nothing in them leads outside, or claims too much."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike

MOST_JSON_BYTES = 2**26
DAMAGE = (ArithmeticError, AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError)


@contextmanager
def reporting_damage(path: PathLike, kind: str, advice: str = "") -> Iterator[None]:
    """Report whatever goes wrong in the block as damage to this `kind` of thing."""
    try:
        yield
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"{path}: the {kind} is damaged ({cause}).{advice}") from error
    except (*DAMAGE, SafetensorError) as error:
        raise InputError(f"{path}: the {kind} is damaged ({error}).{advice}") from error


def check_folder(folder: PathLike) -> None:
    """Raise unless all that lies in the folder is a plain file or folder. Call it before reading any."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                check_folder(entry.path)
            elif not entry.is_file(follow_symlinks=False):
                raise InputError(f"{entry.path} is a link or a device. Put a copy of the file in its place.")


def read_json(path: PathLike) -> dict[str, Any]:
    """Return the object in a plain file of JSON, or raise ValueError or OSError."""
    path = path if isinstance(path, Path) else Path(path)  # a study reads thousands
    facts = path.lstat()
    if facts.st_size > MOST_JSON_BYTES or not stat.S_ISREG(facts.st_mode):
        raise ValueError(f"{path.name} is not a plain file of at most {MOST_JSON_BYTES >> 20} MB")
    try:
        content = json.loads(path.read_bytes())
    except RecursionError as error:
        raise ValueError(f"{path.name} is nested too deeply") from error
    if not isinstance(content, dict):
        raise ValueError(f"{path.name} holds no JSON object")
    return content
