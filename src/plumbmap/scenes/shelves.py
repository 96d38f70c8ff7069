"""Where decoded blocks wait to be read again. All rasters of a process share one allowance; the oldest blocks go."""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

MEMORY_BYTES = 160 * 2**20
DISK_BYTES = 2 * 2**30
"""Two rows of tiles across a Sentinel-1 scene and an earlier one take 1.2 GiB."""
DISK_SHARE = 0.25
"""Of the space that is free."""


class MemoryShelf:
    """The blocks of one raster, in memory. They go when it does."""

    _oldest_first: ClassVar[deque[tuple[weakref.ref[MemoryShelf], Hashable, int]]] = deque()
    _bytes = 0
    _lock = threading.Lock()

    def __init__(self) -> None:
        self._blocks: dict[Hashable, np.ndarray] = {}

    def get(self, key: Hashable) -> np.ndarray | None:
        """The block, if it is still here."""
        return self._blocks.get(key)

    def put(self, key: Hashable, block: np.ndarray) -> None:
        """Keep a block, at the cost of the oldest."""
        with self._lock:
            self._blocks[key] = block
            self._oldest_first.append((weakref.ref(self), key, block.nbytes))
            MemoryShelf._bytes += block.nbytes
            while MemoryShelf._bytes > MEMORY_BYTES:
                self._drop_oldest()

    @classmethod
    def clear(cls) -> None:
        """Drop the blocks of every raster, for work that needs the memory and not them."""
        with cls._lock:
            while cls._oldest_first:
                cls._drop_oldest()

    @classmethod
    def _drop_oldest(cls) -> None:
        owner, key, size = cls._oldest_first.popleft()
        cls._bytes -= size
        if shelf := owner():
            shelf._blocks.pop(key, None)


class _Ring:
    """A temporary file without a name, which is written round and round. Places in it only ever grow."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.size = int(min(DISK_BYTES, DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free)) + 1
        self.end = 0
        self.lock = threading.Lock()

    def write(self, block: np.ndarray) -> int | None:
        with self.lock:
            start = self.end
            self.end += block.nbytes
            if start % self.size + block.nbytes > self.size:
                start += -start % self.size
                self.end = start + block.nbytes
            with suppress(OSError):  # on a full disk the block is decoded again when it is next needed
                self.file.seek(start % self.size)
                if block.nbytes <= self.size and self.file.write(block.data) == block.nbytes:
                    return start
            return None

    def read(self, start: int, block: np.ndarray) -> bool:
        with self.lock:
            self.file.seek(start % self.size)
            return start >= self.end - self.size and self.file.readinto(block.data) == block.nbytes


class DiskShelf:
    """The blocks of one raster that are dear to get again. The file goes with the last such raster."""

    _rings: ClassVar[weakref.WeakSet[_Ring]] = weakref.WeakSet()

    def __init__(self) -> None:
        self._ring = next(iter(self._rings), None) or _Ring()
        self._rings.add(self._ring)
        self._places: dict[Hashable, tuple[int, tuple[int, ...], Any]] = {}

    def get(self, key: Hashable) -> np.ndarray | None:
        """The block, if it is still here."""
        if key not in self._places:
            return None
        start, shape, dtype = self._places[key]
        block = np.empty(shape, dtype)
        return block if self._ring.read(start, block) else None

    def put(self, key: Hashable, block: np.ndarray) -> None:
        """Keep a block, at the cost of the oldest."""
        start = self._ring.write(np.ascontiguousarray(block))
        if start is not None:
            self._places[key] = (start, block.shape, block.dtype)
