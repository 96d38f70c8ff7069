"""How the bands of one raster are stored, and how stored numbers become physical values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy import ndimage

from plumbmap.scenes import backscatter
from plumbmap.scenes.bands import CO_POLARISED, UNITS, Band, Kind, kind_of, polarisation

SENTINEL_BELOW = -9998.5
SENTINEL_ABOVE = 1e30


class Evidence(StrEnum):
    """What a decision rests on, from the strongest to the weakest."""

    OPTION = "an option"
    ITEM = "the STAC item"
    TAG = "tags"
    NAME = "the file's name"
    PRODUCT = "the known product"
    VALUES = "the values"


@dataclass(frozen=True, eq=False)
class Layer:
    """One band as one raster stores it."""

    band: Band
    index: int
    dtype: np.dtype
    named_by: Evidence | None = None
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    unit_tag: str = ""
    """Whatever the raster says that may hold a unit."""
    storage: str | None = None
    """For backscatter, once that is decided: "db", "power" or "amplitude"."""
    palette: np.ndarray | None = None
    """The raster's colour table, ``(code, RGBA)``."""
    lookup: np.ndarray | None = None
    """The value of each code, once it is decided that codes stand for colours."""
    sample: np.ndarray | None = None
    """Stored numbers, ``(square, row, col)``. Kept only while the scene is being decided."""

    @property
    def name(self) -> str:
        return self.band.name

    @property
    def kind(self) -> Kind:
        return self.band.kind

    @property
    def is_co_polarised(self) -> bool:
        return polarisation(self.name) in CO_POLARISED

    def named(self, name: str, evidence: Evidence | None, kind: Kind | None = None) -> Layer:
        """The same layer under another name, and of the kind that the name suggests unless one is given."""
        kind = kind or kind_of(name)
        return replace(self, band=Band(name, kind, UNITS[kind], self.band.time), named_by=evidence)

    def scaled_sample(self) -> np.ndarray:
        """The sample after scale and offset, without the numbers that commonly stand for no data."""
        assert self.sample is not None
        fill = [value for value in backscatter.COMMON_FILL if abs(value) > 255 or self.dtype.kind == "f"]
        is_fill = np.isin(self.sample, fill) | ~(np.abs(self.sample) < SENTINEL_ABOVE)
        return np.where(is_fill, np.nan, self.sample) * np.float32(self.scale) + np.float32(self.offset)


@dataclass(frozen=True)
class Fill:
    """Undeclared no data: where the layers ``indexes`` all store ``low`` to ``high``, over a solid square."""

    low: float
    high: float
    indexes: tuple[int, ...]
    side_px: int = 1
    rim_px: int = 0
    """So many pixels around the fill go with it."""

    @property
    def reach_px(self) -> int:
        return self.side_px - 1 + self.rim_px

    def find(self, bands: Sequence[np.ndarray]) -> np.ndarray | None:
        """Where the fill is, or None if there is none."""
        found = np.ones(1, bool)
        for band in bands:
            found = found & (band == self.low if self.low == self.high else (band >= self.low) & (band <= self.high))
            if not found.any():
                return None
        if not self.reach_px:
            return found
        if np.count_nonzero(found) < self.side_px:
            return None
        centres = ndimage.minimum_filter(found, self.side_px, axes=(-2, -1))
        return ndimage.maximum_filter(centres, self.side_px + 2 * self.rim_px, axes=(-2, -1))


def decode(values: np.ndarray, layers: Sequence[Layer], fills: Sequence[Fill]) -> None:
    """Turn stored numbers, float32 ``(layer, ..., row, col)``, into physical values in place."""
    for band, layer in zip(values, layers):
        if layer.lookup is not None:
            known = np.isfinite(band)
            band[known] = layer.lookup.take(band[known].astype(int), mode="clip")
    _blank_fill(values, layers, fills)
    with np.errstate(all="ignore"):
        for band, layer in zip(values, layers):
            if layer.dtype.kind != "u" and not layer.storage:
                np.copyto(band, np.nan, where=(band < SENTINEL_BELOW) | (band > SENTINEL_ABOVE))
            if (layer.scale, layer.offset) != (1, 0):
                band *= layer.scale
                band += layer.offset
            if layer.storage:
                backscatter.to_decibels(band, layer.storage, co_polarised=layer.is_co_polarised)


def _blank_fill(values: np.ndarray, layers: Sequence[Layer], fills: Sequence[Fill]) -> None:
    """All fill is found before any is blanked, so that the order of the rules does not matter."""
    groups = [[band for band, layer in zip(values, layers) if layer.index in fill.indexes] for fill in fills]
    places = [fill.find(bands) if bands else None for fill, bands in zip(fills, groups)]
    for bands, place in zip(groups, places):
        if place is not None:
            for band in bands:
                np.copyto(band, np.nan, where=place)
