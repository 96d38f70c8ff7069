"""How long the stages of a run take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Timings:
    """Seconds by stage, from the moment that it is made."""

    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._stages: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the block's time to the stage ``name``."""
        start = time.perf_counter()
        yield
        self._stages[name] = self._stages.get(name, 0) + time.perf_counter() - start

    def seconds(self) -> dict[str, float]:
        """The stages that have ended, and the ``total`` so far."""
        return self._stages | {"total": time.perf_counter() - self._started}
