"""A raster of class codes on a scene's grid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window, crs_name, extent
from plumbmap.scenes.images import open_source
from plumbmap.scenes.sampling import spread
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import SEARCH_TILE_PX, Source

UNKNOWN = -1
WHITE = 255
SAMPLE_ACROSS = 8
DARKEST_PAINT = 101
"""Codes below this are classes or percent."""
FEWEST_SHADES = 3
RINGING = 0.06
"""JPEG leaves plain areas within this share of their level."""
ON_EDGES = 0.9
LEAST_BACKGROUND = 0.05


@dataclass(frozen=True, eq=False)
class MaskLabels:
    """Codes of a mask, read by windows of ``grid``."""

    source: Source
    grid: Grid
    ignore: tuple[int, ...]
    zero_is_nodata: bool = False
    """What the file declares. It is not followed, as rasterising tools often tag the background so."""

    def touches(self, window: Window) -> bool:
        """Whether the mask reaches the window."""
        return 0 not in self.grid.covering(self.source.grid).overlap(window).shape

    @cached_property
    def used(self) -> Window:
        """The part of the mask that lies on the grid, in the mask's own pixels."""
        return self.source.grid.covering(self.grid).overlap(self.source.grid.window)

    def _sample(self) -> np.ndarray:
        if 0 in self.used.shape:
            return np.zeros((1, 1, 1), np.float32)
        return self.source.squares(self.used, SAMPLE_ACROSS)[0]

    @cached_property
    def paint(self) -> float | None:
        """The grey level of the one class, if the mask is a picture with soft edges or JPEG ringing."""
        return _soft_paint(np.nan_to_num(self._sample()))

    @cached_property
    def is_black_and_white(self) -> bool:
        """Whether the mask seems to hold just 0 and 255, with nothing to say which 255 is."""
        values = self._sample()
        return bool(np.isin(values, (0, WHITE)).all() and values.any())

    def read(self, window: Window) -> np.ndarray:
        """The mask's values; UNKNOWN where it has none, or a negative or ignored one. Soft paint is 255."""
        return self._codes(self.grid.part(window))

    def every_code(self) -> Iterator[np.ndarray]:
        """The codes of all the part that is used, a tile at a time."""
        used = self.source.grid.part(self.used)
        return (self._codes(used.part(window)) for window in used.tiles(SEARCH_TILE_PX))

    def _codes(self, grid: Grid) -> np.ndarray:
        values = self.source.read(grid, nearest=True)[0]
        if self.paint:
            return np.where(np.isnan(values), UNKNOWN, WHITE * (values > self.paint / 2)).astype(np.int32)
        values[~(values >= 0) | np.isin(values, self.ignore)] = UNKNOWN
        if (values != np.rint(values)).any():
            raise InputError(f"{self.source.label} holds fractions. A mask has 0 for background and whole numbers.")
        return values.astype(np.int32)

    def name(self, code: int) -> str:
        """The name of a code's class."""
        return str(code)

    def codes_in_a_sample(self) -> np.ndarray:
        """The codes, other than unknown ones, in squares spread over the grid."""
        codes = np.unique([self.read(window) for window in spread(self.grid, SAMPLE_ACROSS)])
        return codes[codes != UNKNOWN]

    def require_background(self, counts: Mapping[int, int]) -> None:
        """Refuse ``counts`` of several classes that leave no room for 0 as the background."""
        classes = sorted(code for code in counts if code)
        least = 0.5 if self.zero_is_nodata else LEAST_BACKGROUND
        if len(classes) > 1 and counts.get(0, 0) < least * sum(counts.values()):
            raise InputError(
                f"{self.source.label} has the codes {', '.join(map(str, classes[:8]))} and next to no background, so "
                "one of them may be the land. Recode it with 0 for background, 1 for the class and 255 for unknown."
            )


def _soft_paint(sample: np.ndarray) -> float | None:
    """Classes fill areas or lines of their own. The shades of a soft edge are many, and each touches other shades."""
    top = sample.max()
    if top < DARKEST_PAINT or top > WHITE:
        return None
    shades, counts = np.unique(sample[sample > top / 2], return_counts=True)
    if len(shades) < FEWEST_SHADES:
        return None
    paint = float(shades[counts.argmax()])
    plain = (sample <= RINGING * paint) | (np.abs(sample - paint) <= RINGING * paint)
    if plain.mean() < 0.5:  # a smooth field, such as water occurrence
        return None
    # JPEG turns whole blocks of white to 254, whereas codes such as 100, 101 and 102 are classes.
    shaded = ~plain if paint > (1 - RINGING) * WHITE else (sample != 0) & (sample != paint)
    lightest = ndimage.maximum_filter(sample, 3, axes=(1, 2))
    darkest = ndimage.minimum_filter(np.where(sample > 0, sample, top), 3, axes=(1, 2))
    on_edges = lightest != darkest
    return paint if on_edges[shaded].sum() >= ON_EDGES * shaded.sum() else None


def open_mask(image: Any, scene: Scene, ignore: tuple[int, ...] = (), *, must_overlap: bool = True) -> MaskLabels:
    """Open a one-band raster of codes, to be read on the scene's grid."""
    source = open_source(image)
    grid = scene.grid
    if len(source.names) > 1:
        raise InputError(f"{source.label} has {len(source.names)} bands; a mask has one.")
    is_plain_picture = source.grid.crs is None and source.grid.transform.is_identity
    if is_plain_picture and source.grid.shape == scene.sources[0].grid.shape:
        source = replace(source, grid=scene.sources[0].grid)  # painted over the image
    one_sided = (source.grid.crs is None) != (grid.crs is None)
    if one_sided or (must_overlap and 0 in grid.covering(source.grid).overlap(grid.window).shape):
        raise InputError(
            f"{source.label} does not lie on {scene.label}: it spans {extent(source.grid.bounds)} "
            f"({crs_name(source.grid.crs)}) against {extent(grid.bounds)} ({crs_name(grid.crs)})."
        )
    layer = source.layers[0]
    source = source.having([replace(layer, nodata=layer.nodata or None)])
    labels = MaskLabels(source, grid, ignore, zero_is_nodata=layer.nodata == 0)
    if source.is_lossy and not labels.paint and len(labels.codes_in_a_sample()) > 2:
        raise InputError(f"{source.label} is compressed as JPEG, which has blurred its codes. Save it as PNG or TIFF.")
    return labels
