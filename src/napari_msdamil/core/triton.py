"""A guard against a crash that torch's Linux wheels cause in a process with an OpenGL window."""

import ctypes
import sys


def hide_triton_from_mesa() -> None:
    """Call before torch is used. Once Mesa has loaded its LLVM, importing Triton is a segmentation fault.

    torch imports Triton whenever it is installed, and does without it otherwise. Nothing here needs it.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
