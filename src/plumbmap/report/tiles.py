"""A scene's extents and images as tiles for the flood page, in few enough bytes to send by e-mail."""

import heapq
import io
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from plumbmap.codes import DRY, EXCLUDED, NODATA, NORMAL
from plumbmap.grid import Window
from plumbmap.io.tile_store import TileStore
from plumbmap.products.overview import Overview
from plumbmap.report.palette import percentiles, stretched
from plumbmap.report.pictures import pieced
from plumbmap.report.render import deflated, encoded_url

TILE_PX = 512
BLOCK_PX = 3 * TILE_PX
"""The side of what is read at once: as large as the store's own tiles usually are."""
MOST_BYTES = 12_000_000
"""For extents, features and images together. Mail adds a third, and most servers take 20 to 25 MB."""
MOST_CLASS_BYTES = 10_500_000
"""100 Mpx made wholly of flooded chips from Sen1Floods11 take 10 MB."""
MOST_CLOSE_UP_BYTES = 7_000_000
WHOLE_IMAGE_PX = 2560
"""The longest side of the image that covers the whole scene. A phone must hold two of them."""
JPEG_QUALITY = 60
NO_DATA_GREY = 128
CONFIDENCE_STEPS = (70, 90)
"""In percent. They part low, middling and high confidence, as on the printed map."""
LEVELS = len(CONFIDENCE_STEPS) + 1
NO_DATA_CODE = EXCLUDED + 1
"""Stands for NODATA in a class."""

Tile = dict[str, Any]


def classes(extent: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """A byte for each pixel: LEVELS × the extent's code + the level of confidence, which only codes 0 to 3 have."""
    level = sum((confidence >= step).view(np.uint8) for step in CONFIDENCE_STEPS)
    return LEVELS * np.minimum(extent, NO_DATA_CODE) + level * (extent < NORMAL)


def class_tiles(store: TileStore, overview: Overview) -> tuple[dict[str, Any], dict[Window, int]]:
    """The `classes` of every pixel and of the overview, for the page; and the wet pixels of each tile with data.

    Past MOST_CLASS_BYTES, the tiles with least water are left to the overview.
    """
    kept: list[tuple[float, Window, Tile]] = []
    wet_pixels = {}
    size = 0
    for block in store.grid.tiles(BLOCK_PX):
        extent, confidence = store.read(("extent", "confidence"), block)
        for window in block.tiles(TILE_PX):
            codes = window.cut(extent, block)
            wet = int(np.count_nonzero((codes > DRY) & (codes < NORMAL)))
            if codes.min() != NODATA:
                wet_pixels[window] = wet
            tile = _class_tile(classes(codes, window.cut(confidence, block)), window)
            is_plain = tile["shape"] == (1, 1)
            heapq.heappush(kept, (math.inf if is_plain else wet, window, tile))
            size += len(tile["bytes"])
            while size > MOST_CLASS_BYTES:
                size -= len(heapq.heappop(kept)[-1]["bytes"])
    coarse = None
    if overview.step > 1 or len(kept) < len(store.grid.tiles(TILE_PX)):
        height, width = overview.extent.shape
        covered = Window(0, 0, height * overview.step, width * overview.step)
        coarse = _class_tile(classes(overview.extent, overview.confidence), covered)
    return {"side": TILE_PX, "tiles": [tile for *_, tile in kept], "overview": coarse}, wet_pixels


def _class_tile(values: np.ndarray, window: Window) -> Tile:
    if values.min() == values.max():
        values = values[:1, :1]
    # On classes, run lengths alone are as small as zlib's default makes them, in a fifth of the time.
    return {"box": _box(window), "shape": values.shape, "bytes": deflated(values.tobytes(), zlib.Z_RLE)}


def close_up_order(wet_pixels: dict[Window, int], first_points: np.ndarray) -> list[Window]:
    """The tiles that hold the (column, row) ``first_points``, and then the others; in both, the wettest first."""
    corners = {(row, col) for col, row in (first_points // TILE_PX * TILE_PX).astype(int).tolist()}
    return sorted(wet_pixels, key=lambda window: ((window.row, window.col) not in corners, -wet_pixels[window]))


def image_tiles(store: TileStore, overview: Overview, order: Sequence[Window], spent: int) -> list[list[Tile]]:
    """Pictures of the scene, and of the earlier one if there is one. The coarse come first.

    A large scene is averaged down, and gets close-ups in the given ``order`` for as long as there is room beside the
    bytes that are ``spent``. Half of the room goes to close-ups of half the detail, which cover four times the ground.
    """
    greys = _greys(overview.backdrop)
    shrink = 2 ** math.ceil(math.log2(max(max(store.grid.shape) / WHOLE_IMAGE_PX, 1)))
    whole = _whole_pictures(store, greys, min(shrink, TILE_PX))
    dates = [[picture] for picture in whole]
    if shrink == 1:
        return dates
    room = min(MOST_CLOSE_UP_BYTES, MOST_BYTES - spent - sum(len(picture["url"]) for picture in whole))
    used = 0
    for window in order:
        if used >= room:
            break
        factor = 2 if shrink > 2 and used > room / 2 else 1
        for pictures, values in zip(dates, store.read("backdrop", window)):
            pictures.append(_picture(Image.fromarray(values).point(greys).reduce(factor), window, factor))
            used += len(pictures[-1]["url"])
    return dates


def _greys(backdrop: np.ndarray) -> list[int]:
    """The grey of each stored byte. One stretch serves both dates, so that what is darker has darkened."""
    table = 255 * stretched(np.arange(256), percentiles(backdrop[backdrop != NODATA]))
    table[NODATA] = NO_DATA_GREY
    return table.astype(int).tolist()


def _whole_pictures(store: TileStore, greys: list[int], shrink: int) -> list[Tile]:
    def pieces_of(block: Window) -> list[Image.Image]:
        return [Image.fromarray(date).point(greys).reduce(shrink) for date in store.read("backdrop", block)]

    area = store.grid.window
    blocks = area.tiles(BLOCK_PX)
    dates = zip(*map(pieces_of, blocks))
    return [_picture(pieced(zip(blocks, pieces), area, shrink, "L"), area, shrink) for pieces in dates]


def _picture(image: Image.Image, window: Window, shrink: int) -> Tile:
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=JPEG_QUALITY)
    covered = Window(window.row, window.col, image.height * shrink, image.width * shrink)
    return {"box": _box(covered), "shrink": shrink, "url": encoded_url(buffer.getvalue(), "image/jpeg")}


def _box(window: Window) -> list[int]:
    return [window.col, window.row, window.col + window.width, window.row + window.height]
