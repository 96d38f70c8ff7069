"""A scene through a model into a store of tiles, and that store into files."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from plumbmap.codes import LIKELY, SURE
from plumbmap.errors import InputError
from plumbmap.geometry.skeletons import centre_lines
from plumbmap.grid import Window
from plumbmap.inference.blocks import cores, run_blocks
from plumbmap.inference.mapper import Mapper
from plumbmap.inference.tile import Layers
from plumbmap.io.tile_store import TileStore
from plumbmap.products.sieve import MAX_PATCH_PX, sieved
from plumbmap.progress import bar
from plumbmap.report import palette
from plumbmap.scenes.strips import retiled
from plumbmap.settings import ClusterSettings

MAX_PIXELS = 10**11


def predicted(mapper: Mapper, folder: Path) -> TileStore:
    """Tiles that are already in ``folder`` are kept."""
    settings, grid = mapper.tile_model.settings, mapper.grid
    if math.prod(grid.shape) > MAX_PIXELS:
        raise InputError(f"{mapper.given.label} has {math.prod(grid.shape):,} pixels; the limit is {MAX_PIXELS:,}.")
    smallest = math.ceil(settings.min_patch / grid.pixel_size**2 - 0.01)
    if smallest > MAX_PATCH_PX:
        raise InputError(f"--min-patch is {smallest:,} pixels; the limit is {MAX_PATCH_PX}.")
    bands = mapper.tile_model.stored
    tight = 8 * math.prod(grid.shape) * sum(bands.values()) > shutil.disk_usage(folder.parent).free
    store = TileStore(folder, grid, bands, mapper.tile_size, compressed=tight)
    if store.missing():
        if not settings.scheduler:  # whose workers may not see this disk
            working = retiled(mapper.working, 2 * mapper.tile_size, folder / "input")
            mapper = replace(mapper, given=working.on(grid), working=working)
        _fill(store, mapper, "Predicting", settings, mapper.tile_model.batch)
        shutil.rmtree(folder / "input", ignore_errors=True)
    if smallest < 2:
        return store
    clean, local = replace(store, folder=folder / "sieved"), ClusterSettings(workers=settings.workers)
    _fill(clean, lambda windows: [sieved(store, smallest, window) for window in windows], "Sieving", local, 1)
    return clean


def _fill(
    store: TileStore, work: Callable[[list[Window]], list[Layers]], title: str, settings: ClusterSettings, batch: int
) -> None:
    windows = store.missing()
    with bar(title, len(windows)) as advance:

        def take(some: list[Window], results: list[Layers]) -> None:
            for window, layers in zip(some, results):
                store.write(window, layers)
                advance()

        run_blocks(work, [windows[i : i + batch] for i in range(0, len(windows), batch)], take, settings)


@contextmanager
def publishing(
    store: TileStore, classes: Sequence[str], folder: Path, others: Sequence[Callable[[], object]]
) -> Iterator[Callable[[], object]]:
    """Write the layers and run ``others`` meanwhile. What is yielded finishes them, as does the end of the block."""

    def one(name: str) -> None:
        colours = palette.colour_table(palette.EXTENT) if name == "extent" else None
        store.publish(name, folder / f"{name}.tif", classes if name == "probability" else [name], colours)

    def wait() -> None:
        while jobs:
            job, future = jobs.pop()
            job() if future.cancel() else future.result()

    # A caller that has other jobs has work of its own too, for which a core stays free.
    pool = ThreadPoolExecutor(max(cores() - 1, 1) if others else 4)
    layers: list[Callable[[], object]] = [partial(one, name) for name in store.bands if name != "backdrop"]
    jobs = [(job, pool.submit(job)) for job in [*others, *layers]]
    try:
        yield wait
        wait()
    finally:
        pool.shutdown(cancel_futures=True)


def traced(store: TileStore) -> np.ndarray:
    return centre_lines(lambda window: np.isin(store.read("extent", window)[0], (LIKELY, SURE)), store.windows)
