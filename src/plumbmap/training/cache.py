"""A bounded number of pieces kept in memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any


class Cache:
    """Calls ``load`` and keeps the most recently used results, up to ``limit`` bytes."""

    def __init__(self, load: Callable[[Any], Any], limit: float) -> None:
        self.load = load
        self.limit = limit
        self.size = 0
        self.kept: OrderedDict[Hashable, Any] = OrderedDict()
        self.lock = threading.Lock()

    def __call__(self, key: Hashable) -> Any:
        """Safe between threads, though two may load one key at once."""
        with self.lock:
            if key in self.kept:
                self.kept.move_to_end(key)
                return self.kept[key]
        value = self.load(key)
        with self.lock:
            if key not in self.kept:
                self.kept[key] = value
                self.size += value.nbytes
            while self.size > self.limit:
                _, oldest = self.kept.popitem(last=False)
                self.size -= oldest.nbytes
        return value
