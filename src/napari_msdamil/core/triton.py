"""A guard against a crash that torch's Linux wheels cause in a process with an OpenGL window.

Mesa puts its LLVM among the process's global symbols. Triton, which torch imports whenever it is installed,
has another LLVM built in and binds to Mesa's by mistake: `napari.Viewer(); import triton` is a segmentation
fault. A plugin cannot import Triton before the window is there.
"""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def load_triton_apart() -> None:
    """Call before torch is used. Triton's library is made to prefer its own symbols, and stays usable."""
    has_llvm = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate")
    if has_llvm and (triton := find_spec("triton")) and triton.origin:
        for library in Path(triton.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), os.RTLD_DEEPBIND)
