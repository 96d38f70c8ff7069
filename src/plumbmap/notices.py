"""Warnings as data. A run collects them whatever the state of logging, which only shows them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from plumbmap.addresses import redacted
from plumbmap.progress import log


@dataclass
class _Collector:
    on_new: Callable[[str], None] | None
    texts: list[str] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)

    def add(self, text: str) -> None:
        if text in self.seen:
            return
        self.seen.add(text)
        self.texts.append(text)
        if self.on_new:
            self.on_new(text)


_collectors: ContextVar[tuple[_Collector, ...]] = ContextVar("collectors", default=())
_adding = threading.Lock()


def warn(message: str, *values: object) -> None:
    """Give ``message % values`` to every run in progress, and show it unless one of them has already."""
    text = redacted(message % values if values else message)
    collectors = _collectors.get()
    with _adding:
        shown = any(text in collector.seen for collector in collectors)
        for collector in collectors:
            collector.add(text)
    if not shown:
        log.warning("%s", text)


@contextmanager
def collecting(on_new: Callable[[str], None] | None = None) -> Iterator[list[str]]:
    """The warnings given inside the block, each once. ``on_new`` is called with each as it comes."""
    collector = _Collector(on_new)
    token = _collectors.set((*_collectors.get(), collector))
    try:
        yield collector.texts
    finally:
        _collectors.reset(token)


def inheritance() -> Callable[[], None]:
    """An ``initializer`` for a thread pool, after which its threads' warnings reach the caller's runs."""
    collectors = _collectors.get()

    def inherit() -> None:
        _collectors.set(collectors)

    return inherit
