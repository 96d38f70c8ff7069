"""Settings of the whole process, which a command may change and a library may not."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
from collections.abc import Callable
from typing import Any

import plumbmap

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tuned(name: str, callback: Callable[..., None], /, **given: Any) -> None:
    """Load the function ``name``, and run its command."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks Linux for huge pages, and meets fewer faults
    if platform.libc_ver()[0] == "glibc":
        # A tile's largest arrays stay out of the heap, which they would fragment. The others' memory is used again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 12 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 192 * 2**20)
    # The collector would spend a second searching the libraries' objects, which live until the end.
    gc.disable()
    getattr(plumbmap, name)
    gc.freeze()
    gc.enable()
    callback(**given)
