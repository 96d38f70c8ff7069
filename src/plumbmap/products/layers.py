"""A scene's finished layers: predicted, sieved, and written as files."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from plumbmap import notices
from plumbmap.errors import InputError
from plumbmap.inference.blocks import DEFAULT_WORKERS, cores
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


@contextmanager
def publishing(
    store: TileStore, classes: Sequence[str], colours: Mapping[str, Colours], folder: Path, others: Sequence[Task]
) -> Iterator[Task]:
    """Write the layers and run ``others`` meanwhile. What is yielded finishes them, as does the end of the block."""

    def publish(name: str) -> None:
        descriptions = classes if name == "probability" else [name]
        store.publish(name, folder / f"{name}.tif", descriptions, colours.get(name))

    def finish() -> None:
        while pending:
            task, future = pending.pop()
            if future.cancel():  # not begun, so this thread takes it
                task()
            else:
                future.result()

    # A caller that has other tasks has work of its own too, for which a core stays free.
    threads = max(cores() - 1, 1) if others else DEFAULT_WORKERS
    pool = ThreadPoolExecutor(threads, initializer=notices.inheritance())
    tasks: list[Task] = [*others, *(partial(publish, name) for name in store.bands if name != "backdrop")]
    pending = [(task, pool.submit(task)) for task in tasks]
    try:
        yield finish
        finish()
    finally:
        pool.shutdown(cancel_futures=True)
