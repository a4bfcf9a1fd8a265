"""Choosing how an encoder runs, by trying it once on this machine against plain float32."""

from contextlib import suppress
from functools import lru_cache, partial
from time import perf_counter

import numpy as np
import torch

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.device import fast_dtype
from napari_msdamil.encoding.encoder import VERSION, Encoder, like_tissue

LEAST_COSINE = 0.995


@lru_cache(maxsize=2)
def frozen_encoder(
    backbone: Backbone, size: int, stage: int | None, device: torch.device, precision: str = "auto"
) -> Encoder:
    """Return the first way that runs, agrees and is no slower: narrow before float32, tuned before plain."""
    dtypes = dict.fromkeys([fast_dtype(device) if precision == "auto" else torch.float32, torch.float32])
    ways = [(dtype, tuned) for dtype in dtypes for tuned in (True, False)]
    build = lru_cache(maxsize=1)(partial(Encoder, backbone, size, stage, device))

    def choose() -> np.ndarray:
        truth, plain_seconds = trial(build(*ways[-1]), size)
        for index, way in enumerate(ways[:-1]):
            with suppress(RuntimeError):  # the device or this torch lacks a kernel
                features, seconds = trial(build(*way), size)
                cosine = torch.cosine_similarity(torch.from_numpy(features), torch.from_numpy(truth)).min()
                if cosine >= LEAST_COSINE and seconds < 1.2 * plain_seconds:
                    return np.array([index])
        return np.array([len(ways) - 1])

    key = digest("way", VERSION, torch.__version__, backbone.hash, size, stage, device.type, ways)
    return build(*ways[remembered(key, choose)[0]])


def trial(encoder: Encoder, size: int) -> tuple[np.ndarray, float]:
    """Return the features of a patch of tissue-like noise, and the least seconds that a patch takes."""
    pixels, seconds = np.stack([like_tissue(size)] * encoder.batch), []
    for _ in range(3):
        began = perf_counter()
        features = encoder(pixels)
        seconds.append(perf_counter() - began)
    return features[:1].astype(np.float32), min(seconds) / len(pixels)
