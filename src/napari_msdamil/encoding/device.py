"""Where torch computes, and in which precision."""

import gc
import os
import platform
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from napari_msdamil.core.errors import InputError, is_out_of_memory

_MPS = threading.RLock()


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device or, for `auto`, CUDA, Apple MPS or the CPU, whichever works first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, there in present.items() if there and not fault_of(kind))
    kind, _, index = name.lower().partition(":")
    if not present.get(kind) or (index and index not in map(str, range(torch.cuda.device_count()))):
        choices = ", ".join(kind for kind, there in present.items() if there)
        raise InputError(f"There is no device {name!r} here. Choose auto or one of: {choices}.")
    if fault := fault_of(name.lower()):
        raise InputError(f"{fault} Choose the device cpu, or install a build of torch for this GPU.")
    if kind == "cuda":  # by default, cuDNN rounds float32 to the 10 bits of TF32
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
    return torch.device(name.lower())


@cache
def fault_of(name: str) -> str | None:
    """Return why a device that is present cannot compute. A build of torch may have no kernels for it."""
    if name == "cpu":
        return None
    try:
        with device_lock(torch.device(name)):
            ones = torch.ones(1, 1, 2, 2, device=name)
            torch.conv2d(ones, ones).relu().item()
    except RuntimeError as error:
        if is_out_of_memory(error):  # it may pass, so it is not remembered
            raise
        return f"This build of torch cannot compute on {name} ({str(error).splitlines()[0]})."
    return None


def device_model(device: torch.device) -> str:
    """Return what kind of hardware it is. Machines that share a cache may differ in this."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple MPS"
    return f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"


def describe_device(name: str = "auto") -> str:
    """Return a sentence that says which device is used and, if `auto` passed a GPU over, why."""
    device = choose_device(name)
    if device.type != "cpu":
        return f"Computing on the GPU ({device_model(device)})."
    fault = fault_of("cuda") if name == "auto" and torch.cuda.is_available() else None
    return f"Computing on the CPU. {fault or ''}".strip()


def device_lock(device: torch.device) -> AbstractContextManager[object]:
    """Hold this while using a device from several threads. Two at once in MPS can kill the process."""
    return _MPS if device.type == "mps" else nullcontext()


def release(device: torch.device) -> None:
    """Give back the memory of networks that are no longer used, with that of their recorded graphs."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest float type that the device has instructions for."""
    if device.type != "cpu":
        return torch.float16
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = any(name in limit for name in ("ALL", "DEFAULT", "BF16", "FP16", "AMX"))
    return torch.bfloat16 if allowed and torch.cpu._is_avx512_bf16_supported() else torch.float32
