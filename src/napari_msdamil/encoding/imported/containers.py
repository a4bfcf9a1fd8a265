"""The rows of features in an HDF5 file, a tensor, a NumPy array or DSMIL's CSV, read when asked for."""

import math
import pickle
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.untrusted import DAMAGE

MOST_VALUES, MOST_WIDTH, MOST_CSV_BYTES = 2**31, 2**14, 2**31


@dataclass(frozen=True)
class Rows:
    """`count` patches with `width` features each. `read` returns a slice of them as float32."""

    count: int
    width: int
    read: Callable[[slice], np.ndarray]


@contextmanager
def opened(path: Path) -> Iterator[tuple[Rows, Mapping[str, Any]]]:
    """Yield the rows and, of an HDF5 file, all that it holds."""
    try:
        if not path.stat().st_size:
            raise SlideError(f"{path}: the file is empty.")
        if reader := READERS.get(path.suffix.lower()):
            yield reader(path), {}
            return
        with h5py.File(path, "r") as file:
            if (values := file.get("feats", file.get("features"))) is None:
                raise SlideError(f"{path}: it has no features, only {', '.join(file) or 'an empty header'}.")
            yield _rows_of(values, path), file
    except SlideError:
        raise
    except pickle.UnpicklingError as error:
        raise SlideError(f"{path}: it holds more than a plain tensor, so it is not opened.") from error
    except (*DAMAGE, EOFError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise SlideError(f"{path}: cannot be read as features ({reason}).") from error


def _tensor(path: Path) -> Rows:
    tensor = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if not isinstance(tensor, torch.Tensor):
        raise SlideError(f"{path}: it holds a {type(tensor).__name__}, not a tensor of features.")
    return _rows_of(tensor.detach(), path)


def _array(path: Path) -> Rows:
    return _rows_of(np.lib.format.open_memmap(path, "r"), path)


def _csv(path: Path) -> Rows:
    """Any other header may stand over positions or labels, which must not be taken for features."""
    if path.stat().st_size > MOST_CSV_BYTES:
        raise SlideError(f"{path}: the limit for features in a CSV file is {MOST_CSV_BYTES >> 30} GB.")
    header, *lines = filter(None, path.read_text(encoding="utf-8-sig").splitlines())
    names = header.split(",")
    first = int(not names[0])  # pandas writes its index there
    if names[first:] != [str(number) for number in range(len(names) - first)]:
        raise SlideError(
            f"{path}: a CSV file of features must have DSMIL's header, which is 0,1,2 and so on."
        )
    width = len(names) - first
    _check_size((len(lines), width), path)

    def read(rows: slice) -> np.ndarray:
        values = np.loadtxt(lines[rows], np.float32, comments=None, delimiter=",", ndmin=2)
        if values.shape[1] != len(names):
            raise ValueError(f"its header has {len(names)} columns, and a row has {values.shape[1]}")
        return values[:, first:]

    return Rows(len(lines), width, read)


def _rows_of(values: Any, path: Path) -> Rows:
    """Some programs write the slide as a batch of one."""
    batch = (0,) if len(values.shape) == 3 and values.shape[0] == 1 else ()
    shape = tuple(values.shape[len(batch) :])
    _check_size(shape, path)

    def read(rows: slice) -> np.ndarray:
        part = values[*batch, rows]
        part = part.float().numpy() if isinstance(part, torch.Tensor) else part
        with np.errstate(over="ignore"):  # that gives infinity, which is refused
            return np.require(part, np.float32, ["ENSUREARRAY", "WRITEABLE"])

    return Rows(shape[0], shape[1], read)


def _check_size(shape: tuple[int, ...], path: Path) -> None:
    if not math.prod(shape):
        raise SlideError(f"{path}: it has no patches.")
    if len(shape) != 2:
        raise SlideError(f"{path}: it does not have a row of features for each patch; its shape is {shape}.")
    if shape[1] > MOST_WIDTH or math.prod(shape) > MOST_VALUES:
        raise SlideError(
            f"{path}: the limits are {MOST_WIDTH:,} features a patch and {MOST_VALUES:,} in all."
        )


READERS = {".pt": _tensor, ".npy": _array, ".csv": _csv}
