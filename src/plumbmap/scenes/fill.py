"""Which values stand for no data although no tag says so."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plumbmap.scenes.backscatter import DB_PER_DECADE
from plumbmap.scenes.bands import is_object_height
from plumbmap.scenes.layers import Fill, Layer
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.sampling import spread
from plumbmap.scenes.source import Source

DRAWING_VALUES = 16
"""In a drawing or a mask of up to so many values, 0 is one of them."""
LONE_ZEROS_PX = 3
"""One band, or a picture in deep shadow, is 0 here and there, but not over a square of this side."""
CLIPPED_PX = 7
"""Radar is often clipped at 0 dB or at the top of its type, which towns reach over a few pixels."""
SCALED_FILL = (-9999, -999, -99)
"""In tenths or hundredths of a decibel these are possible values, so only solid squares of them are fill."""
DEM_FILL = (-999, 9999, 32767, 65535)
SHORE_M = 2
SHORE_SHARE = 0.005

WHITE = (240, 255)
BLACK = (0, 12)
"""What JPEG leaves of a plain collar."""
COLLAR_PX = 9
COLLAR_RIM_PX = 6
"""Ringing spoils the collar's last pixels and the picture's first, within a JPEG block of 8."""
PAPER_SHARE = 0.5
"""If more of a sheet's squares are partly white, the white is the paper of a drawing."""


def with_fill(sources: Sequence[Source], *, keep_zeros: bool) -> list[Source]:
    """The sources with their rules for fill. Tiles with the same bands get one decision on zeros."""
    mosaics: dict[tuple[str, ...], list[Source]] = {}
    for source in sources:
        mosaics.setdefault(source.names, []).append(source)
    found = {}
    for tiles in mosaics.values():
        samples = [replace(tile, fills=()).sample() for tile in tiles]
        is_drawing = len(np.unique(pooled(samples))) <= DRAWING_VALUES
        reaches_sea = _reaches_sea_level(tiles)
        for tile, sample in zip(tiles, samples):
            fills = _sentinels(tile)
            if not keep_zeros:
                fills += _radar_zeros(tile)
            if not keep_zeros and not is_drawing:
                fills += _other_zeros(tile, reaches_sea)
            if len(tiles) > 1 and not is_drawing:
                fills += _collars(tile, sample, keep_zeros)
            found[tile] = replace(tile, fills=tuple(fills))
    return [found[source] for source in sources]


def describe(sources: Sequence[Source]) -> list[str]:
    """The fill that the samples show, for the user."""
    notes = []
    for source in sources:
        for fill in source.fills:
            layers = [layer for layer in source.layers if layer.index in fill.indexes and layer.lookup is None]
            found = fill.find([np.asarray(layer.sample) for layer in layers]) if layers else None
            if found is not None and found.any():
                notes.append(_sentence(fill))
    return notes


def needed(source: Source) -> tuple[Fill, ...]:
    """The rules that change anything, once units are known. A linear backscatter of 0 is no data without one."""
    linear = {layer.index for layer in source.layers if layer.storage in DB_PER_DECADE and not layer.offset}
    return tuple(fill for fill in source.fills if (fill.low, fill.high) != (0, 0) or set(fill.indexes) - linear)


def _sentence(fill: Fill) -> str:
    if fill.rim_px:
        return "The plain collars of sheets are no data, going by the values."
    if fill.low == 0:
        return "Areas of 0 are no data, going by the values (see --keep-zeros)."
    return "Areas of one impossible or unchanging value are no data, going by the values."


def _zeros(layers: Sequence[Layer]) -> Fill:
    by_chance = len(layers) == 1 or all(layer.dtype == np.uint8 and layer.scale == 1 for layer in layers)
    return Fill(0, 0, tuple(layer.index for layer in layers), LONE_ZEROS_PX if by_chance else 1)


def _sentinels(source: Source) -> list[Fill]:
    scaled = [layer for layer in source.of_kind("backscatter") if layer.dtype.kind == "i"]
    pairs = [(layer, value) for layer in scaled for value in SCALED_FILL]
    pairs += [(layer, value) for layer in source.of_kind("elevation") if layer.scale == 1 for value in DEM_FILL]
    fills = [Fill(value, value, (layer.index,), LONE_ZEROS_PX) for layer, value in pairs]
    for layer in source.of_kind("backscatter"):
        if layer.dtype.kind == "u" and layer.nodata is None:
            largest = np.iinfo(layer.dtype).max
            fills.append(Fill(largest, largest, (layer.index,), CLIPPED_PX))
    return fills


def _radar_zeros(source: Source) -> list[Fill]:
    """Zeros are fill beside a declared nodata too, unless an offset makes them the darkest value."""
    radar = source.of_kind("backscatter")
    if not radar or any(layer.offset and layer.nodata is not None for layer in radar):
        return []
    if len(radar) == 1:
        return [_zeros(radar)]
    return [_zeros(radar), *(Fill(0, 0, (layer.index,), CLIPPED_PX) for layer in radar if not layer.offset)]


def _other_zeros(source: Source, reaches_sea: bool) -> list[Fill]:
    """Where all bands are 0, or all of a picture that shares its file with a DEM or with radar."""
    if any(layer.nodata is not None for layer in source.layers):
        return []
    if all(is_object_height(name) for name in source.names) or len(source.of_kind("backscatter")) == len(source.layers):
        return []
    if reaches_sea and len(source.of_kind("elevation")) == len(source.layers):
        return []
    picture = source.of_kind("value")
    if 3 <= len(picture) < len(source.layers):
        return [_zeros(source.layers), _zeros(picture)]
    return [_zeros(source.layers)]


def _reaches_sea_level(tiles: Sequence[Source]) -> bool:
    """Whether the land runs down to 0, which is then a height like any other."""
    heights = pooled([layer.scaled_sample() for tile in tiles for layer in tile.of_kind("elevation")])
    heights = heights[heights != 0]
    return bool(heights.size and (np.abs(heights) <= SHORE_M).mean() > SHORE_SHARE)


def _collars(source: Source, sample: np.ndarray, keep_zeros: bool) -> list[Fill]:
    """A sheet has a collar if one of its corners is plain white, or after lossy compression plain black."""
    if any(layer.kind != "value" or layer.dtype != np.uint8 or layer.scale != 1 for layer in source.layers):
        return []
    shades = [WHITE, BLACK] if source.is_lossy and not keep_zeros else [WHITE]
    fills = []
    for low, high in shades:
        plain = ((sample >= low) & (sample <= high)).all(axis=0)
        shares = plain.mean(axis=(1, 2))
        is_paper = ((shares > 0.2) & (shares < 0.98)).mean() > PAPER_SHARE
        if not is_paper and _has_plain_corner(source, low, high):
            fills.append(Fill(low, high, tuple(layer.index for layer in source.layers), COLLAR_PX, COLLAR_RIM_PX))
    return fills


def _has_plain_corner(source: Source, low: int, high: int) -> bool:
    bare = replace(source, fills=())
    corners = [bare.read(source.grid.part(window)) for window in spread(source.grid, 2, COLLAR_PX // 2)]
    return any(((corner >= low) & (corner <= high)).all() for corner in corners)
