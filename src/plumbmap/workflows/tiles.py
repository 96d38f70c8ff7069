"""A scene through a model into a store of tiles, and that store into files."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.inference.blocks import run_blocks
from plumbmap.inference.mapper import Mapper
from plumbmap.inference.sieve import MAX_PATCH_PX, sieved
from plumbmap.inference.tile import LIKELY, SURE, Layers
from plumbmap.inference.trace import centre_lines
from plumbmap.io.geotiff import TileStore
from plumbmap.progress import bar
from plumbmap.report import palette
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
    store = _filled(TileStore(folder, grid, mapper.tile_model.bands, mapper.tile_size), mapper, "Predicting", settings)
    if smallest < 2:
        return store
    local = ClusterSettings(workers=settings.workers)
    return _filled(replace(store, folder=folder / "sieved"), partial(sieved, store, smallest), "Sieving", local)


def _filled(store: TileStore, work: Callable[[Window], Layers], title: str, settings: ClusterSettings) -> TileStore:
    windows = store.missing()
    with bar(title, len(windows)) as advance:

        def take(window: Window, layers: Layers) -> None:
            store.write(window, layers)
            advance()

        run_blocks(work, windows, take, settings)
    return store


@contextmanager
def publishing(store: TileStore, classes: Sequence[str], folder: Path) -> Iterator[Callable[[], object]]:
    """GDAL writes the layers in the background. What is yielded waits for them, as does the end of the block."""

    def one(name: str) -> None:
        colours = palette.colour_table(palette.EXTENT) if name == "extent" else None
        store.publish(name, folder / f"{name}.tif", classes if name == "probability" else [name], colours)

    with ThreadPoolExecutor(3) as pool:
        wait: Callable[[], object] = partial(list, pool.map(one, store.bands))
        yield wait
        wait()


def traced(store: TileStore) -> np.ndarray:
    return centre_lines(lambda window: np.isin(store.read("extent", window)[0], (LIKELY, SURE)), store.windows)
