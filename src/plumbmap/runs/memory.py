"""Handing freed memory back between the stages of a large run."""

import ctypes
import platform
from functools import cached_property

import pyarrow as pa


def forget_cached(*holders: object) -> None:
    """Free the values of their cached properties. Each is made again if it is needed."""
    for holder in holders:
        for name in list(vars(holder)):
            if isinstance(getattr(type(holder), name, None), cached_property):
                del vars(holder)[name]


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone, so each stage's peak would add to the last."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
