"""A bounded store of decoded tiles, shared by all open slides."""

import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable

import numpy as np

TileKey = tuple[Hashable, ...]


class TileCache:
    """Keeps the most recently used tiles, up to a number of bytes."""

    def __init__(self, limit: int) -> None:
        self._tiles: OrderedDict[TileKey, np.ndarray] = OrderedDict()
        self._limit, self._size = limit, 0
        self._lock = threading.Lock()
        self._gone: deque[object] = deque()  # a finalizer may run under the lock, so it must not take it

    def token_of(self, owner: object) -> object:
        """Return what the owner's keys start with. Its tiles are dropped once it is gone."""
        weakref.finalize(owner, self._gone.append, token := object())
        return token

    def get(self, key: TileKey, decode: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if self._gone:
                self._drop_gone()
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

    def _drop_gone(self) -> None:
        gone = {self._gone.pop() for _ in range(len(self._gone))}
        for key in [key for key in self._tiles if key[0] in gone]:
            self._size -= self._tiles.pop(key).nbytes


TILES = TileCache(256 * 2**20)
