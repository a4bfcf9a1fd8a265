"""Importing torch and its kin in a worker, without stalling the window."""

import ctypes
import gc
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from napari_msdamil.core.progress import Progress

LIBRARIES = {"libtorch_global_deps.so": "RTLD_GLOBAL", "libtorch.so": "RTLD_LOCAL"}
"""In the order, and with the visibility, in which torch loads them."""
MODULES_PER_FREEZE = 100


def load_torch(progress: Progress) -> None:
    """Call first in a job that needs torch."""
    if "torch" not in sys.modules:
        progress.start("Loading PyTorch", 0)
        _load_libraries()
    import_module("torch")  # waits, if another job is importing it
    progress.advance(0)


def _load_libraries() -> None:
    """Python holds the GIL while it loads a shared library, but not while ctypes calls `dlopen`."""
    if sys.platform == "linux" and (spec := find_spec("torch")) and spec.origin:
        for name, visibility in LIBRARIES.items():
            path = Path(spec.origin).with_name("lib") / name
            ctypes.CDLL(None).dlopen(os.fsencode(path), os.RTLD_NOW | getattr(os, visibility))


class ImportFreezer:
    """Keeps what imports create out of garbage collections, which hold the GIL.

    With napari and torch loaded, a full collection takes half a second, and napari asks for one whenever a
    layer is removed. Imports come to an end, so only so much else is ever frozen along with them.
    """

    def __init__(self) -> None:
        self._modules = 0

    def start(self) -> None:
        if self._collected not in gc.callbacks:
            gc.callbacks.append(self._collected)

    def stop(self) -> None:
        """Let everything be collected again, such as a window that was closed."""
        if self._collected in gc.callbacks:
            gc.callbacks.remove(self._collected)
            gc.unfreeze()
            self._modules = 0

    def _collected(self, phase: str, info: dict[str, int]) -> None:
        if phase == "stop" and len(sys.modules) > self._modules + MODULES_PER_FREEZE:
            self._modules = len(sys.modules)
            gc.freeze()


FREEZER = ImportFreezer()
