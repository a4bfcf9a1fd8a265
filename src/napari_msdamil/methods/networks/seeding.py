"""Repeatable initial weights."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from napari_msdamil.core.keys import random_from

_LOCK = threading.RLock()


@contextmanager
def seeded(*parts: object) -> Iterator[None]:
    """Make modules in this block. Torch's generator is global, so it is locked, and restored afterwards."""
    with _LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random_from(*parts).integers(2**63)))
        yield
