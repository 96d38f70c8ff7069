"""A raster of class codes on a scene's grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window, crs_name, extent
from plumbmap.scenes.images import open_source
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import Source

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class MaskLabels:
    source: Source
    grid: Grid
    ignore: tuple[int, ...]

    def touches(self, window: Window) -> bool:
        return 0 not in self.grid.covering(self.source.grid).overlap(window).shape

    @cached_property
    def is_black_and_white(self) -> bool:
        """Whether the mask seems to hold just 0 and 255, with nothing to say which 255 is."""
        values = self.source.sample()
        return bool(np.isin(values, (0, 255)).all() and values.any())

    def read(self, window: Window) -> np.ndarray:
        """The mask's values; UNKNOWN where it has none, or a negative or ignored one."""
        values = self.source.read(self.grid.part(window), nearest=True)[0]
        values[~(values >= 0) | np.isin(values, self.ignore)] = UNKNOWN
        if (values != np.rint(values)).any():
            raise InputError(f"{self.source.label} holds fractions. A mask has 0 for background and whole numbers.")
        return values.astype(np.int32)

    def name(self, code: int) -> str:
        return str(code)


def open_mask(image: Any, scene: Scene, ignore: tuple[int, ...] = (), *, must_overlap: bool = True) -> MaskLabels:
    source, grid = open_source(image), scene.grid
    if len(source.names) > 1:
        raise InputError(f"{source.label} has {len(source.names)} bands; a mask has one.")
    if (
        source.grid.crs is None
        and source.grid.transform.is_identity
        and source.grid.shape == scene.sources[0].grid.shape
    ):
        source = replace(source, grid=scene.sources[0].grid)  # a plain picture painted over the image
    one_sided = (source.grid.crs is None) != (grid.crs is None)
    if one_sided or (must_overlap and 0 in grid.covering(source.grid).overlap(grid.window).shape):
        raise InputError(
            f"{source.label} does not lie on {scene.label}: it spans {extent(source.grid.bounds)} "
            f"({crs_name(source.grid.crs)}) against {extent(grid.bounds)} ({crs_name(grid.crs)})."
        )
    # Rasterising tools often tag the background, 0, as nodata.
    return MaskLabels(replace(source, nodata=source.nodata or None), grid, ignore)
