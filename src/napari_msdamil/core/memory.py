"""Keeping a long batch's memory flat."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Hand freed pages back. Between cached tiles, glibc would keep about 2 MB more with every slide."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
