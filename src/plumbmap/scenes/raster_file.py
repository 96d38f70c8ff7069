"""A raster that GDAL opens, read so that each block is fetched and decoded once.

Samples, and the margins of neighbouring tiles, come back to the same blocks many times.
"""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Interleaving, MaskFlags

from plumbmap.addresses import ZIP, is_remote
from plumbmap.gdal import guarded, opened
from plumbmap.grid import Window
from plumbmap.scenes.shelves import Shelf

Read = Callable[[Sequence[int], Window], np.ndarray]
"""From planes of one type to ``(plane, row, col)``. A plane is a band's number, or its negative for its mask."""

SMALLEST_CELL_PX = 256
STRIP_CELL = (64, 1024)
"""Rows and columns in which blocks of whole rows are kept."""
LARGEST_BLOCK_PX = 2**24
BANDS_TOGETHER = 4
"""Up to so many bands that share their blocks are all kept, whichever were asked for."""
REQUESTS_AT_ONCE = 8
THREADED_FROM_PX = 2**22
STREAMS = ("PNG", "JPEG")
"""Drivers that decode from the start of the file, as is done for a member of a zip."""

_open_streams: deque[list[Any]] = deque()
MOST_OPEN_STREAMS = 32
_readers = ThreadPoolExecutor(REQUESTS_AT_ONCE)
"""They last, since GDAL gives each new thread its own connections, and 10 ms of work on PROJ's database."""


def at_once[Item, Output](work: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """``work`` for each item, side by side. The caller takes those that no reader has begun, so calls may nest."""
    jobs = [(item, _readers.submit(work, item)) for item in items]
    try:
        own = {future: work(item) for item, future in jobs if future.cancel()}
        return [own[future] if future in own else future.result() for _, future in jobs]
    finally:
        wait([future for _, future in jobs if not future.cancel()])


@dataclass(frozen=True)
class Location:
    """Where a raster is."""

    name: str
    """What GDAL opens. It may hold a token, so it is never shown or stored."""
    path: Path | None = None
    """The file or folder on disk that holds it."""
    version: str | None = None
    """Of the remote object that holds it, as it was when it was opened."""
    sidecars: bool = True
    """Whether GDAL should look for files beside it."""

    def __repr__(self) -> str:
        return f"Location(path={self.path!r})"

    def open(self) -> Any:
        """A context that gives the dataset."""
        return opened(self.path or self.name, self.name, sidecars=self.sidecars)


@dataclass(frozen=True, eq=False)
class RasterFile:
    """The layout of a raster, with the cells of it that have been decoded. A cell is a rectangle of one plane."""

    location: Location
    whole: Window
    dtypes: tuple[str, ...]
    mask_flags: tuple[list[MaskFlags], ...]
    block: tuple[int, int]
    cell: tuple[int, int] | None
    """None for a raster that is as quick to read again."""
    is_interleaved: bool
    is_remote: bool
    is_stream: bool

    @classmethod
    def of(cls, dataset: Any, location: Location) -> RasterFile:
        """Describe an open dataset."""
        remote = is_remote(location.name) or is_remote(dataset.tags(ns="xml:VRT").get("xml:VRT", ""))
        is_large = max(dataset.shape) > STRIP_CELL[1]
        is_stream = is_large and (dataset.driver in STREAMS or location.name.startswith(ZIP))
        block = dataset.block_shapes[0]
        is_packed = "COMPRESSION" in dataset.tags(ns="IMAGE_STRUCTURE") and dataset.driver != "VRT"
        # A chip takes longer to open than to read.
        is_kept = (remote or is_stream or is_packed or not is_large) and math.prod(block) <= LARGEST_BLOCK_PX
        return cls(
            location,
            Window(0, 0, *dataset.shape),
            dataset.dtypes,
            dataset.mask_flag_enums,
            block,
            _cell_for(block, dataset.width) if is_kept else None,
            dataset.interleaving == Interleaving.pixel,
            remote,
            is_stream,
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker of a cluster decodes its own cells."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_dear(self) -> bool:
        """Whether getting a cell again takes a request, or the decoding of much else. Such cells are kept on disk."""
        return self.cell is not None and (self.is_remote or self.is_stream or self._is_striped)

    @property
    def _is_striped(self) -> bool:
        """Whether its blocks are whole rows, each of which gives many cells."""
        return self.cell is not None and self.block[1] > self.cell[1]

    @property
    def is_slow(self) -> bool:
        """Whether reading it is mostly waiting or decoding, which threads can do side by side."""
        return self.is_remote or (self.cell is not None and math.prod(self.whole.shape) > THREADED_FROM_PX)

    @cached_property
    def _shelf(self) -> Shelf:
        return Shelf(on_disk=self.is_dear)

    @cached_property
    def _locks(self) -> defaultdict[tuple[int, int] | None, threading.Lock]:
        """One for each cell, by row and column, and under None one for the stream."""
        return defaultdict(threading.Lock)

    @cached_property
    def _stream(self) -> list[Any]:
        return []

    @contextmanager
    def reader(self) -> Iterator[Read]:
        """A function that reads windows inside the raster, for one thread."""
        with ExitStack() as held:
            datasets: list[Any] = []

            def direct(planes: Sequence[int], window: Window) -> np.ndarray:
                if not datasets:
                    datasets.append(held.enter_context(self.location.open()))
                return _read(datasets[0], planes, window)

            fetch = self._from_stream if self.is_stream else self._from_server if self.is_remote else direct
            yield partial(self._through_cells, fetch) if self.cell else direct

    def _from_server(self, planes: Sequence[int], window: Window) -> np.ndarray:
        """Nothing is kept until the dataset has been closed, which is when a loss comes to light."""
        with self.location.open() as dataset:
            return _read(dataset, planes, window)

    def _from_stream(self, planes: Sequence[int], window: Window) -> np.ndarray:
        """The dataset stays open, to go on from where it has got to. After a failure it does not."""
        location = self.location
        with self._locks[None]:
            dataset = self._stream.pop() if self._stream else None
            with guarded(location.path or location.name, location.name, sidecars=location.sidecars):
                if dataset is None:
                    dataset = rasterio.open(location.name)
                    _open_streams.append(self._stream)
                values = _read(dataset, planes, window)
            self._stream.append(dataset)
        while len(_open_streams) > MOST_OPEN_STREAMS:
            _open_streams.popleft().clear()
        return values

    def _through_cells(self, fetch: Read, planes: Sequence[int], window: Window) -> np.ndarray:
        assert self.cell
        dtype = self.dtypes[planes[0] - 1] if planes[0] > 0 else "uint8"
        values = np.empty((len(planes), *window.shape), dtype)
        rows = range(window.row // self.cell[0], math.ceil((window.row + window.height) / self.cell[0]))
        cols = range(window.col // self.cell[1], math.ceil((window.col + window.width) / self.cell[1]))

        def fill(row: int, *, blocking: bool = True) -> bool:
            locks = [self._locks[row, col] for col in ([0] if self._is_striped else cols)]
            if not blocking and any(lock.locked() for lock in locks):
                return False
            with ExitStack() as held:
                for lock in locks:  # always from the left, so that two threads cannot wait for each other
                    held.enter_context(lock)
                self._fill_row(fetch, planes, window, row, values)
            return True

        if self.is_remote and not self.is_stream and len(rows) > 1:
            at_once(fill, rows)
            return values
        # A row that another thread is decoding comes last, so that the two share the work.
        for row in [row for row in rows if not fill(row, blocking=False)]:
            fill(row)
        return values

    def _fill_row(self, fetch: Read, planes: Sequence[int], window: Window, row: int, values: np.ndarray) -> None:
        assert self.cell
        height, width = self.cell

        def paste(part: Window, sources: Iterable[np.ndarray]) -> None:
            shared = part.overlap(window)
            for target, source in zip(values, sources):
                shared.cut(target, window)[:] = shared.cut(source, part)

        def cells(first: int, last: int) -> Window:
            return Window(row * height, first * width, height, (last + 1 - first) * width).overlap(self.whole)

        missing = []
        for col in range(window.col // width, math.ceil((window.col + window.width) / width)):
            found = [cell for plane in planes if (cell := self._shelf.get((plane, row, col))) is not None]
            if len(found) == len(planes):
                paste(cells(col, col), found)
            else:
                missing.append(col)
        fetched = self._sharing_blocks_with(planes)
        for first, last in self._runs(missing):
            part = cells(first, last)
            decoded = dict(zip(fetched, fetch(fetched, part)))
            paste(part, (decoded[plane] for plane in planes))
            for col in range(first, last + 1):
                for plane, array in decoded.items():
                    self._shelf.put((plane, row, col), cells(col, col).cut(array, part))

    def _sharing_blocks_with(self, planes: Sequence[int]) -> Sequence[int]:
        is_shared = self.is_interleaved and len(self.dtypes) <= BANDS_TOGETHER and len(set(self.dtypes)) == 1
        return range(1, len(self.dtypes) + 1) if is_shared and planes[0] > 0 else planes

    def _runs(self, cols: list[int]) -> list[tuple[int, int]]:
        """The first and last of each run of neighbours. Blocks of whole rows make one run, of all columns."""
        assert self.cell
        if cols and self._is_striped:
            return [(0, (self.whole.width - 1) // self.cell[1])]
        runs = ([col for _, col in run] for _, run in groupby(enumerate(cols), lambda pair: pair[1] - pair[0]))
        return [(run[0], run[-1]) for run in runs]


def _cell_for(block: tuple[int, int], width: int) -> tuple[int, int]:
    """Whole blocks, unless those are whole rows."""
    if block[1] >= width > STRIP_CELL[1]:
        return block[0] * math.ceil(STRIP_CELL[0] / block[0]), STRIP_CELL[1]
    height, width = (side * math.ceil(SMALLEST_CELL_PX / side) for side in block)
    return height, width


def _read(dataset: Any, planes: Sequence[int], window: Window) -> np.ndarray:
    where = ((window.row, window.row + window.height), (window.col, window.col + window.width))
    if planes[0] > 0:
        return dataset.read(list(planes), window=where)
    _ = dataset.mask_flag_enums  # which finds the mask where a failure is noticed, and not inside the read
    return dataset.read_masks([-plane for plane in planes], window=where)
