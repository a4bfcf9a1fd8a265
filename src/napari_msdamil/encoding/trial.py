"""Choosing how an encoder runs, by trying it once on this kind of device against plain float32."""

from collections.abc import Callable
from functools import lru_cache
from time import perf_counter, process_time

import numpy as np
import torch

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.core.errors import is_out_of_memory
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.device import device_model, fast_dtype, release
from napari_msdamil.encoding.encoder import VERSION, Encoder, like_tissue
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.encoding.imported.patches import ImportedEncoder

LEAST_COSINE = 0.995
TIE = 1.1
"""The plain way must be this many times as fast as the tuned one, so that noise does not choose."""
ROUNDS, ENOUGH_SECONDS = 3, 2.0

Way = tuple[torch.dtype, bool]
"""A precision, and whether the network is tuned."""
PLAIN: Way = (torch.float32, False)


@lru_cache(maxsize=2)
def frozen_encoder(
    backbone: Backbone, size: int, stage: int | None, device: torch.device, precision: str = "auto"
) -> Encoder:
    """Return the fastest way that agrees with plain float32, in the narrowest type in which one does."""
    if is_imported(backbone.name):
        return ImportedEncoder()
    dtypes = dict.fromkeys([fast_dtype(device) if precision == "auto" else torch.float32, torch.float32])
    ways = [(dtype, tuned) for dtype in dtypes for tuned in (False, True)]
    built: dict[Way, Encoder] = {}

    def build(way: Way) -> Encoder:
        """A device may have room for only one copy of the weights, so the last one goes first."""
        if way not in built:
            built.clear()
            release(device)
            built[way] = Encoder(backbone, size, stage, device, *way)
        return built[way]

    def choose() -> np.ndarray:
        truth = _truth(backbone, size, stage)
        for dtype in dtypes:
            seconds = {}
            for way in ((dtype, False), (dtype, True)):
                try:
                    features, needed = _run(build(way), size)
                except (AttributeError, RuntimeError) as error:  # the device or this torch lacks a kernel
                    if is_out_of_memory(error) or way == PLAIN:  # it may pass, so nothing is remembered
                        raise
                    continue
                if way == PLAIN or torch.cosine_similarity(features, truth).min() >= LEAST_COSINE:
                    seconds[way] = needed / TIE if way[1] else needed
            if seconds:
                break
        return np.array([ways.index(min(seconds, key=seconds.__getitem__))])

    key = digest("way", VERSION, torch.__version__, backbone.hash, size, stage, device_model(device), ways)
    return build(ways[remembered(key, choose)[0]])


def trial(encoder: Encoder, size: int) -> tuple[np.ndarray, float]:
    """Return the features of a patch of tissue-like noise, and the least seconds that a patch takes."""
    features, seconds = _timed(encoder, size, perf_counter)
    return features.numpy(), seconds


def _truth(backbone: Backbone, size: int, stage: int | None) -> torch.Tensor:
    """One patch is quick on the CPU, and a GPU then never has to hold the float32 weights."""
    encoder = Encoder(backbone, size, stage, torch.device("cpu"), *PLAIN)
    encoder.batch = 1
    return torch.from_numpy(encoder.as_it_is(like_tissue(size)[None])).float()


def _run(encoder: Encoder, size: int) -> tuple[torch.Tensor, float]:
    """On the CPU its own time is counted, which other programs do not lengthen."""
    return _timed(encoder, size, process_time if encoder.device.type == "cpu" else perf_counter)


def _timed(encoder: Encoder, size: int, clock: Callable[[], float]) -> tuple[torch.Tensor, float]:
    pixels = np.stack([like_tissue(size)] * encoder.batch)
    seconds: list[float] = []
    while len(seconds) < ROUNDS and (sum(seconds) < ENOUGH_SECONDS or encoder.device.type != "cpu"):
        began = clock()
        features = encoder.as_it_is(pixels)
        seconds.append(clock() - began)
    return torch.from_numpy(features[:1]).float(), min(seconds) / len(pixels)
