"""A bounded store of decoded tiles, shared by all open slides."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np


class TileCache:
    """Keeps the most recently used tiles, up to a number of bytes."""

    def __init__(self, limit: int) -> None:
        self._tiles: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._limit, self._size, self._lock = limit, 0, threading.Lock()

    def get(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if key in self._tiles:
                self._tiles.move_to_end(key)
                return self._tiles[key]
        tile = decode()
        with self._lock:
            if key not in self._tiles:
                self._tiles[key] = tile
                self._size += tile.nbytes
            while self._size > self._limit and len(self._tiles) > 1:
                self._size -= self._tiles.popitem(last=False)[1].nbytes
        return tile


TILES = TileCache(256 * 2**20)
