"""Named bands on one grid, read by window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window
from plumbmap.scenes import radar
from plumbmap.scenes.bands import UNITS, Band, Kind
from plumbmap.scenes.source import Source

ELEVATION = "elevation"


def kind_of(name: str) -> Kind:
    return "backscatter" if name in radar.POLARISATIONS else "elevation" if name == ELEVATION else "value"


def is_unnamed(name: str) -> bool:
    return name.startswith("band") and name[4:].isdigit()


@dataclass(frozen=True, eq=False)
class Scene:
    """Sources that share a band name form a mosaic, in which the first that has a value wins."""

    sources: tuple[Source, ...]
    names: tuple[str, ...]
    grid: Grid

    @property
    def label(self) -> str:
        more = f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else ""
        return self.sources[0].label + more

    @property
    def bands(self) -> tuple[Band, ...]:
        """The bands that `read` gives, in its order."""
        time = radar.acquired(self.sources)
        return tuple(Band(name, kind_of(name), UNITS[kind_of(name)], time) for name in self.names)

    def terrain(self) -> Scene | None:
        """The DEM alone, in metres, on this scene's grid; None if the sources hold none."""
        has_dem = any(ELEVATION in source.names for source in self.sources)
        return replace(self, names=(ELEVATION,)) if has_dem else None

    @property
    def files(self) -> list[Path]:
        sources = [part for source in self.sources for part in (source, source.mask) if part]
        return [Path(source.data) for source in sources if isinstance(source.data, str)]

    def fingerprint(self) -> list[tuple[str, int, int]] | None:
        """Equal only while the data are unchanged. None for data in memory, which cannot say."""
        if not all(isinstance(source.data, str) for source in self.sources):
            return None
        return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in self.files]

    def decisions(self) -> list[str]:
        """What was made of the files, and on what evidence, in sentences for the user."""
        return [f"{self.label} has the bands {_listed(self.names)}."]

    @cached_property
    def footprints(self) -> list[Window]:
        return [self.grid.covering(source.grid) for source in self.sources]

    @property
    def outline(self) -> shapely.Geometry:
        """The ground that the sources span, in pixels."""
        return shapely.union_all([window.box for window in self.footprints])

    def on(self, grid: Grid) -> Scene:
        return replace(self, grid=grid)

    def read(self, window: Window) -> np.ndarray:
        """Float32 ``(band, row, col)``. A pixel that is missing in any band is NaN in all."""
        grid = self.grid.part(window)
        values = np.empty((len(self.names), *window.shape), np.float32)
        filled: set[str] = set()
        for source, footprint in zip(self.sources, self.footprints):
            if 0 in window.overlap(footprint).shape or not set(source.names) & set(self.names):
                continue
            bands = source.read(grid)
            if source.mask:
                bands[:, radar.unobserved(source.mask, grid)] = np.nan
            if source.names == self.names and not filled:
                values, filled = bands, set(self.names)
                continue
            for name, band in zip(source.names, bands):
                if name in self.names:
                    target = values[self.names.index(name)]
                    np.copyto(target, band, where=np.isnan(target) if name in filled else True)
                    filled.add(name)
        if len(filled) < len(self.names):
            values.fill(np.nan)
        if (missing := np.isnan(values).any(axis=0)).any():
            np.copyto(values, np.nan, where=missing)
        return values

    def bound(self, wanted: Sequence[str], optional: Sequence[str] = ()) -> Scene:
        """Only the wanted bands, in that order. They are found by name; by position only if one side has no names."""
        lacking = [name for name in wanted if name not in self.names and name not in optional]
        if not lacking:
            return replace(self, names=tuple(name for name in wanted if name in self.names))
        in_place = (a == b or is_unnamed(a) or is_unnamed(b) for a, b in zip(wanted, self.names))
        if len(wanted) == len(self.names) and all(in_place):
            new = dict(zip(self.names, wanted))
            sources = tuple(replace(source, names=tuple(new[n] for n in source.names)) for source in self.sources)
            return Scene(sources, tuple(wanted), self.grid)
        raise InputError(
            f"{self.label} has the bands {_listed(self.names)}, but {_listed(lacking)} is needed too. "
            "Add it with --band NAME=FILE, or name the bands with --band-names."
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name.upper() if name in radar.POLARISATIONS else name for name in names)
