"""A scene's finished layers: predicted, sieved, and written as files."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Self

from plumbmap import notices
from plumbmap.errors import InputError
from plumbmap.inference.mapper import Mapper
from plumbmap.inference.scene import fill, map_scene
from plumbmap.io.tile_store import Colours, TileStore
from plumbmap.products.sieve import MAX_PATCH_PX, sieved
from plumbmap.settings import ClusterSettings

Task = Callable[[], object]
PIXEL_AREA_SLACK = 0.01
"""In pixels. A projection's scale makes a pixel a little smaller than its name, which must not cost a patch."""


def predicted(mapper: Mapper, folder: Path) -> TileStore:
    """The scene's layers, without patches under ``min_patch``. Tiles that are already in ``folder`` are kept."""
    settings = mapper.tile_model.settings
    smallest_px = math.ceil(settings.min_patch / mapper.grid.pixel_size**2 - PIXEL_AREA_SLACK)
    if smallest_px > MAX_PATCH_PX:
        raise InputError(f"--min-patch is {smallest_px:,} pixels; the limit is {MAX_PATCH_PX}.")
    store = map_scene(mapper, folder)
    if smallest_px < 2:
        return store
    clean = replace(store, folder=folder / "sieved")
    local = ClusterSettings(workers=settings.workers)
    fill(clean, lambda windows: [sieved(store, smallest_px, window) for window in windows], "Sieving", local)
    return clean


class Once[Output]:
    """Work that the first thread to ask for it does. Others wait for its result."""

    def __init__(self, work: Callable[[], Output]) -> None:
        self._work = cache(work)
        self._lock = threading.Lock()

    def __call__(self) -> Output:
        with self._lock:
            return self._work()


def publishers(store: TileStore, classes: Sequence[str], colours: Mapping[str, Colours], folder: Path) -> list[Task]:
    """For each layer, the task that writes its file."""

    def publish(name: str) -> None:
        descriptions = classes if name == "probability" else [name]
        store.publish(name, folder / f"{name}.tif", descriptions, colours.get(name))

    return [partial(publish, name) for name in store.bands if name != "backdrop"]


class Meanwhile:
    """Tasks that run in order beside the caller's own work. Leaving the context finishes them."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, initializer=notices.inheritance())
        self._pending: list[tuple[Task, Future[object]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self.finish()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def start(self, *tasks: Task) -> None:
        self._pending += [(task, self._pool.submit(task)) for task in tasks]

    def finish(self) -> None:
        """Wait for all tasks. This thread takes those that have not begun, from the last."""
        while self._pending:
            task, future = self._pending.pop()
            if future.cancel():
                task()
            else:
                future.result()
