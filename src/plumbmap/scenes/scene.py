"""Named bands on one grid, read by window."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from plumbmap.addresses import public
from plumbmap.errors import InputError, OutsideAreaError
from plumbmap.gdal import files_behind
from plumbmap.geometry.area import Area
from plumbmap.grid import Grid, Window
from plumbmap.scenes.bands import ELEVATION, POLARISATIONS, Band, is_unnamed, kind_of, listed, polarisation, surface_of
from plumbmap.scenes.layers import Layer
from plumbmap.scenes.raster_file import at_once
from plumbmap.scenes.sampling import SQUARE_PX, around, spread
from plumbmap.scenes.source import AreaOfInterest, Source

BAREST_FIRST = ("dtm", ELEVATION, "dsm")
SURROUNDINGS_PX = 512
"""More than the reach of any network, and a multiple of its stride."""


@dataclass(frozen=True, eq=False)
class Scene:
    """Sources that share a band name form a mosaic, in which the first that has a value wins."""

    sources: tuple[Source, ...]
    names: tuple[str, ...]
    grid: Grid
    notes: tuple[str, ...] = ()
    gain_db: float = 0.0
    """Taken from every value that is read, which levels a radar scene."""
    sharpening: float = 0.0
    """How much a network's view of a radar scene is sharpened. Values are read without it."""
    area: shapely.Geometry = None
    """The ground to be mapped, in the pixels of `grid`, beyond which it may reach. None for all."""
    surroundings: Grid | None = None
    """With an area: more of the lattice that `grid` was cut from, for what a network sees around the area."""
    held: tuple[Window, np.ndarray] | None = None
    """Values that `holding` has read, and their window."""

    @property
    def label(self) -> str:
        """What messages call the scene."""
        more = f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else ""
        return self.sources[0].label + more

    @cached_property
    def bands(self) -> tuple[Band, ...]:
        """The bands that `read` gives, in its order. A mosaic has the time of its earliest part."""
        bands = []
        for name in self.names:
            parts = [layer.band for source in self.sources for layer in source.layers if layer.name == name]
            bands.append(replace(parts[0], time=min((part.time for part in parts if part.time), default=None)))
        return tuple(bands)

    def terrain(self) -> Scene | None:
        """The barest DEM alone, in metres, on this scene's grid; None if the sources hold none."""
        names = [layer.name for source in self.sources for layer in source.of_kind("elevation")]
        return replace(self, names=(_barest(names),)) if names else None

    @property
    def files(self) -> list[Path]:
        """Every file on disk that reading depends on."""
        found = (file for part in self._parts if part.path for file in files_behind(part.path, part.data))
        return list(dict.fromkeys(found))

    @property
    def addresses(self) -> list[str]:
        """Every remote raster that is read, without its token."""
        return list(dict.fromkeys(public(part.data) for part in self._parts if part.file and not part.path))

    @property
    def _parts(self) -> list[Source]:
        return [part for source in self.sources for part in (source, *(mask.source for mask in source.masks))]

    def fingerprint(self) -> list[tuple[object, ...]] | None:
        """Equal only while the data and their roles are unchanged. None for data in memory, which cannot say."""
        versions = [part.file and part.file.location.version for part in self._parts if not part.path]
        if not all(versions):
            return None
        roles = [
            (source.place, layer.name, layer.index, layer.nodata, layer.scale, layer.offset, layer.storage)
            for source in self.sources
            for layer in source.layers
        ]
        states = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in self.files]
        return [*roles, *states, tuple(versions)]

    def decisions(self) -> list[str]:
        """What was made of the files, and on what evidence, in sentences for the user."""
        return list(self.notes)

    @cached_property
    def footprints(self) -> list[Window]:
        """The window that holds each source."""
        return [self.grid.covering(source.grid) for source in self.sources]

    @property
    def outline(self) -> shapely.Geometry:
        """The ground that the sources span, in pixels."""
        return shapely.union_all([window.box for window in self.footprints])

    def on(self, grid: Grid) -> Scene:
        """The same bands, read on another grid."""
        if self.area is None or grid == self.grid:
            return replace(self, grid=grid)
        near = shapely.segmentize(self.area, SURROUNDINGS_PX)
        area = shapely.transform(near, lambda xy: grid.to_pixels(self.grid.from_pixels(xy, grid.crs), grid.crs))
        return replace(self, grid=grid, area=shapely.make_valid(area, method="structure", keep_collapsed=False))

    def within(self, area: AreaOfInterest) -> Scene:
        """The same bands, on the window of this grid that holds the area."""
        shape = area.on(self.grid, self.label)
        inside = shape.intersection(self.grid.window.box)
        if not inside.area:
            raise OutsideAreaError(area.missing(self.grid, self.label))
        if inside.area < 1:
            raise OutsideAreaError(f"--area holds less than one pixel of {self.label}. Give a larger one.")
        window = around(inside)
        wider = window.grown(SURROUNDINGS_PX).snapped(SURROUNDINGS_PX).overlap(self.grid.window)
        shape = shapely.transform(shape, lambda xy: xy - (window.col, window.row))
        return replace(self, grid=self.grid.part(window), area=shape, surroundings=self.grid.part(wider))

    def inside(self, window: Window) -> np.ndarray:
        """Which pixels of a window lie in the area."""
        return np.ones(window.shape, bool) if self.area is None else self._burner.read(window)

    @cached_property
    def _burner(self) -> Area:
        return Area(shapely.get_parts(self.area))

    def squares(self, across: int, size: int = SQUARE_PX) -> list[Window]:
        """Windows spread over the ground that is to be mapped."""
        return spread(self.grid, across, size, self.area)

    def each(self, read: Callable[[Window], np.ndarray], windows: Sequence[Window]) -> list[np.ndarray]:
        """What ``read`` makes of this scene in each window."""
        is_slow = any(source.is_slow for source in self.sources)
        return at_once(read, windows) if is_slow else [read(window) for window in windows]

    def holding(self, window: Window) -> Scene:
        """The same scene with a window in memory, for work that reads within it several times and changes nothing."""
        values = self.read(window)
        values.flags.writeable = False
        return replace(self, held=(window, values))

    def has_data(self, window: Window) -> np.ndarray:
        """Which pixels of a window have values."""
        return np.isfinite(self.read(window)[0])

    def read(self, window: Window) -> np.ndarray:
        """Float32 ``(band, row, col)``. A pixel that is missing in any of these bands is NaN in all."""
        if self.held and (outer := self.held[0]).overlap(window) == window:
            return window.cut(self.held[1], outer)
        grid = self.grid.part(window)
        values = np.empty((len(self.names), *window.shape), np.float32)
        filled: set[str] = set()
        for source, footprint in zip(self.sources, self.footprints):
            if 0 in window.overlap(footprint).shape or not set(source.names) & set(self.names):
                continue
            bands = source.read(grid)
            if source.names == self.names and not filled:
                values = bands
                filled.update(self.names)
                continue
            for name, band in zip(source.names, bands):
                if name in self.names:
                    target = values[self.names.index(name)]
                    if name in filled:
                        np.copyto(target, band, where=np.isnan(target))
                    else:
                        target[:] = band
                    filled.add(name)
        if len(filled) < len(self.names):
            values.fill(np.nan)
        if (missing := np.isnan(values).any(axis=0)).any():
            np.copyto(values, np.nan, where=missing)
        if self.gain_db:
            values -= self.gain_db
        return values

    def find(self, wanted: Sequence[str]) -> dict[str, str]:
        """This scene's name for each wanted band that it has. Any DEM that is left serves for a DEM."""
        found = {name: name for name in wanted if name in self.names}
        for name in wanted:
            dems = [band.name for band in self.bands if band.kind == "elevation" and band.name not in found.values()]
            if name not in found and kind_of(name) == "elevation" and dems:
                alike = [dem for dem in dems if surface_of(dem) == surface_of(name) != ELEVATION]
                found[name] = _barest(alike or dems)
        return found

    def bound(self, wanted: Sequence[str], optional: Sequence[str] = ()) -> Scene:
        """Only the wanted bands, in that order. They are found by name; by position only if one side has no names."""
        found = self.find(wanted)
        lacking = [name for name in wanted if name not in found and name not in optional]
        if not lacking:
            return self._renamed({found[name]: name for name in wanted if name in found})
        in_place = (found.get(a) == b or is_unnamed(a) or is_unnamed(b) for a, b in zip(wanted, self.names))
        if len(wanted) == len(self.names) and all(in_place):
            return self._renamed(dict(zip(self.names, wanted)))
        raise InputError(f"{self.label} has the bands {listed(self.names)}, but {self._remedy(lacking)}")

    def _renamed(self, new: Mapping[str, str]) -> Scene:
        def renamed(layer: Layer) -> Layer:
            name = new.get(layer.name, layer.name)
            return layer.named(name, layer.named_by, None if is_unnamed(layer.name) else layer.kind)

        names = tuple(new.values())
        if names == tuple(new):
            return replace(self, names=names)
        sources = tuple(source.having(map(renamed, source.layers)) for source in self.sources)
        return replace(self, sources=sources, names=names)

    def _remedy(self, lacking: Sequence[str]) -> str:
        polarisations = {polarisation(name) for name in self.names}
        if "vv" in lacking and any(polarisation(name) and name not in POLARISATIONS for name in self.names):
            return (
                "VV is needed, and these seem to be of several dates. Name the bands of one date VV and VH with "
                "--band-names; to compare dates, give the earlier one as --before."
            )
        if "vv" in lacking and polarisations & {"hh", "hv"}:
            return "VV is needed: the model has not learnt HH or HV. Use a VV scene, or train a model on these bands."
        return f"{listed(lacking)} is needed too. Add it with --band NAME=FILE, or name the bands with --band-names."


def _barest(names: Sequence[str]) -> str:
    return min(names, key=lambda name: BAREST_FIRST.index(surface_of(name)))
