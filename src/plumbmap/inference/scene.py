"""A whole scene through a model, into a store of tiles."""

import math
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.inference.blocks import run_blocks
from plumbmap.inference.mapper import Mapper
from plumbmap.inference.tile import Layers
from plumbmap.io.tile_store import TileStore
from plumbmap.progress import bar
from plumbmap.scenes.shelves import MEMORY_BYTES, release_memory
from plumbmap.settings import ClusterSettings

MAX_PIXELS = 10**11
RIM_PX = 1024
"""About so much wider than a tile are the blocks that it and its halo touch."""
DISK_MARGIN = 8
"""Tiles are compressed unless the free disk holds them, uncompressed, this many times."""


def map_scene(mapper: Mapper, folder: Path) -> TileStore:
    """Predict the tiles that ``folder`` does not hold yet."""
    pixels = math.prod(mapper.grid.shape)
    if pixels > MAX_PIXELS:
        raise InputError(f"{mapper.given.label} has {pixels:,} pixels; the limit is {MAX_PIXELS:,}.")
    bands = mapper.tile_model.stored
    short_of_disk = DISK_MARGIN * pixels * sum(bands.values()) > shutil.disk_usage(folder.parent).free
    store = TileStore(folder, mapper.grid, bands, mapper.tile_size, compressed=short_of_disk)
    if store.missing():
        settings = mapper.tile_model.settings
        work = _for_workers(mapper) if settings.scheduler else mapper
        fill(store, work, "Predicting", settings, mapper.tile_model.batch, _sweep_px(mapper))
        release_memory()
    return store


def fill(
    store: TileStore,
    work: Callable[[list[Window]], list[Layers]],
    title: str,
    settings: ClusterSettings,
    batch: int = 1,
    sweep_px: int | None = None,
) -> None:
    """Write the store's missing tiles, giving ``work`` up to ``batch`` windows at a time.

    They come row by row; with ``sweep_px``, in upright strips of that width, one after the other.
    """
    missing = store.missing()
    if sweep_px:
        missing.sort(key=lambda window: window.col // sweep_px)
    batches = [missing[i : i + batch] for i in range(0, len(missing), batch)]
    with bar(title, len(missing)) as advance:

        def take(windows: list[Window], results: list[Layers]) -> None:
            for window, layers in zip(windows, results):
                store.write(window, layers)
                advance()

        run_blocks(work, batches, take, settings)


def _sweep_px(mapper: Mapper) -> int | None:
    """The width at which the blocks that a row of tiles shares with the next are still in memory when that is read."""
    scenes = (mapper.working, *mapper.earlier)
    if any(source.file and source.file.is_dear for scene in scenes for source in scene.sources):
        return None
    size = mapper.tile_size
    pixel_bytes = np.float32().nbytes * sum(len(scene.names) for scene in scenes)
    widest = MEMORY_BYTES // pixel_bytes // (size + RIM_PX) - RIM_PX
    return size * max(widest // size, 1)


def _for_workers(mapper: Mapper) -> Mapper:
    """Each worker takes a card if it has one, unless the processor was asked for."""
    settings = mapper.tile_model.settings
    if settings.device == "cuda":
        settings = settings.model_copy(update={"device": "auto"})
    return replace(mapper, tile_model=replace(mapper.tile_model, settings=settings))
