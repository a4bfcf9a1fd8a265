"""Where torch computes, and in which precision."""

import os

import torch

from napari_msdamil.core.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device or, for `auto`, CUDA, Apple MPS or the CPU, whichever is there first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, there in present.items() if there))
    kind, _, index = name.lower().partition(":")
    if not present.get(kind) or (index and index not in map(str, range(torch.cuda.device_count()))):
        choices = ", ".join(kind for kind, there in present.items() if there)
        raise InputError(f"There is no device {name!r} here. Choose auto or one of: {choices}.")
    return torch.device(name.lower())


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest float type that the device has instructions for."""
    if device.type != "cpu":
        return torch.float16
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = any(name in limit for name in ("ALL", "DEFAULT", "BF16", "FP16", "AMX"))
    return torch.bfloat16 if allowed and torch.cpu._is_avx512_bf16_supported() else torch.float32
