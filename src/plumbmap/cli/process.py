"""Settings of the whole process, which a command may change and a library may not."""

import ctypes
import gc
import os
import platform
from collections.abc import Callable
from typing import Any

import plumbmap

# The numbers of mallopt's parameters, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
MAPPED_FROM_BYTES = 12 * 2**20
"""A tile's largest arrays stay out of the heap, which they would fragment."""
KEPT_FREE_BYTES = 192 * 2**20
"""The memory of the others is used again, rather than handed back after each tile."""
REFINE_MAPPED_FROM_BYTES = 2 * 2**20
REFINE_KEPT_FREE_BYTES = 32 * 2**20
"""Its arrays are of ever new sizes, so that less of their memory could be used again."""
REFINE_ENVIRONMENT = {
    # Torch compiles a convolution for each size of block, and would keep a thousand in each of these caches.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "192",
    "LRU_CACHE_CAPACITY": "64",
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # its own allocator would be a second heap
}
SPINS = "1000"
"""How long torch's threads wait for each other before they sleep. With OpenMP's own 300,000, two commands that train
at the same time spin on each other's cores, and both take fifty times as long."""
ONE_HEAP = ("flood", "predict", "refine")
"""Commands whose threads make few, large arrays. With a heap each, what one has freed would be of no use to another."""


def tuned(name: str, callback: Callable[..., None], /, **given: Any) -> None:
    """Load the function ``name``, and run its command."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks Linux for huge pages, and meets fewer faults
    os.environ.setdefault("GOMP_SPINCOUNT", SPINS)
    if name == "refine":
        for variable, value in REFINE_ENVIRONMENT.items():
            os.environ.setdefault(variable, value)
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, REFINE_MAPPED_FROM_BYTES if name == "refine" else MAPPED_FROM_BYTES)
        mallopt(M_TRIM_THRESHOLD, REFINE_KEPT_FREE_BYTES if name == "refine" else KEPT_FREE_BYTES)
        if name in ONE_HEAP:
            mallopt(M_ARENA_MAX, 1)
    # The collector would spend a second searching the libraries' objects, which live until the end.
    gc.disable()
    getattr(plumbmap, name)
    gc.freeze()
    gc.enable()
    callback(**given)
