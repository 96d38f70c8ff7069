"""Where decoded blocks wait to be read again. All rasters of a process share one allowance; the oldest blocks go.

The allowance is one piece of memory, and one file. Blocks that lived on in the heap would fragment it.
"""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

MEMORY_BYTES = 128 * 2**20
DISK_BYTES = 2 * 2**30
"""Two rows of tiles across a Sentinel-1 scene and an earlier one take 1.2 GiB."""
DISK_SHARE = 0.25
"""Of the space that is free."""


class _Ring:
    """Bytes that are written round and round. Places in it only ever grow, which tells what has been overwritten."""

    def __init__(self, size: int) -> None:
        self.size = max(size, 1)
        self.end = 0
        self.lock = threading.Lock()

    def write(self, block: np.ndarray) -> int | None:
        with self.lock:
            start = self.end
            if start % self.size + block.nbytes > self.size:
                start += -start % self.size
            self.end = start + block.nbytes
            return start if block.nbytes <= self.size and self._store(start % self.size, block) else None

    def read(self, start: int, block: np.ndarray) -> bool:
        with self.lock:
            return start >= self.end - self.size and self._load(start % self.size, block)

    def _store(self, offset: int, block: np.ndarray) -> bool:
        raise NotImplementedError

    def _load(self, offset: int, block: np.ndarray) -> bool:
        raise NotImplementedError


class _MemoryRing(_Ring):
    """The system gives it memory only as it fills."""

    def __init__(self) -> None:
        super().__init__(MEMORY_BYTES)
        self.clear()

    def clear(self) -> None:
        with self.lock:
            self.bytes = np.empty(self.size, np.uint8)
            self.end += self.size + -self.end % self.size

    def _store(self, offset: int, block: np.ndarray) -> bool:
        np.ndarray(block.shape, block.dtype, self.bytes, offset)[:] = block
        return True

    def _load(self, offset: int, block: np.ndarray) -> bool:
        block[:] = np.ndarray(block.shape, block.dtype, self.bytes, offset)
        return True


class _DiskRing(_Ring):
    """A temporary file without a name, so that not even a kill leaves it behind."""

    def __init__(self) -> None:
        super().__init__(int(min(DISK_BYTES, DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free)))
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def _store(self, offset: int, block: np.ndarray) -> bool:
        with suppress(OSError):  # on a full disk the block is decoded again when it is next needed
            self.file.seek(offset)
            return self.file.write(np.ascontiguousarray(block).data) == block.nbytes
        return False

    def _load(self, offset: int, block: np.ndarray) -> bool:
        self.file.seek(offset)
        return self.file.readinto(block.data) == block.nbytes


_rings: weakref.WeakValueDictionary[type, _Ring] = weakref.WeakValueDictionary()
"""Each goes with the last raster that uses it."""


class Shelf:
    """The blocks of one raster."""

    def __init__(self, *, on_disk: bool) -> None:
        kind = _DiskRing if on_disk else _MemoryRing
        self._ring = _rings.get(kind) or _rings.setdefault(kind, kind())
        self._places: dict[Hashable, tuple[int, tuple[int, ...], np.dtype]] = {}

    def get(self, key: Hashable) -> np.ndarray | None:
        """The block, if it is still here."""
        if key not in self._places:
            return None
        start, shape, dtype = self._places[key]
        block = np.empty(shape, dtype)
        return block if self._ring.read(start, block) else None

    def put(self, key: Hashable, block: np.ndarray) -> None:
        """Keep a block, at the cost of the oldest."""
        start = self._ring.write(block)
        if start is not None:
            self._places[key] = (start, block.shape, block.dtype)


def release_memory() -> None:
    """Drop the blocks of every raster, for work that needs the memory and not them."""
    ring = _rings.get(_MemoryRing)
    if isinstance(ring, _MemoryRing):
        ring.clear()
