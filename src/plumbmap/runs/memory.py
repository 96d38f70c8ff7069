"""Handing freed memory back between the stages of a large run."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone, so each stage's peak would add to the last."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
