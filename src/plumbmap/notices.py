"""Warnings as data. A run collects them whatever the state of logging, which only shows them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from plumbmap.progress import log

_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())


def warn(message: str, *values: object) -> None:
    """Give ``message % values`` to every run in progress, and show it unless they all have it already."""
    text = message % values if values else message
    collectors = _collectors.get()
    lacking = [notices for notices in collectors if text not in notices]
    for notices in lacking:
        notices.append(text)
    if lacking or not collectors:
        log.warning("%s", text)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """The warnings that this thread gives inside the block."""
    notices: list[str] = []
    token = _collectors.set((*_collectors.get(), notices))
    try:
        yield notices
    finally:
        _collectors.reset(token)
