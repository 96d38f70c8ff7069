"""Lines by their true length, and their wet stretches."""

from dataclasses import dataclass

import numpy as np
import shapely

from plumbmap.codes import LIKELY
from plumbmap.geometry.cells import Pieces, Segments
from plumbmap.geometry.projection import segmentized, short_segments, true_lengths
from plumbmap.geometry.shapes import simple_parts
from plumbmap.io.tile_store import TileStore
from plumbmap.products.exposure.along import BAND_STEP_PX, half_widths, states_along
from plumbmap.products.exposure.ground import OUTSIDE, STATE_COUNT, UNOBSERVED, WET, Ground, Places, ranked, weightiest
from plumbmap.products.exposure.layers import Stretches

ROUNDING = 1e-6
"""A share of a segment that is only float error."""


@dataclass(frozen=True, eq=False)
class Lines:
    """Lines as short segments that cross no border of a zone or of the area."""

    ground: Ground
    segments: Segments
    """In the layer's CRS. Their owners are single lines."""
    pixels: Segments
    """The same; NaN far from the scene and the area."""
    rows: np.ndarray
    """The feature of each single line."""
    lengths: np.ndarray
    places: Places

    @classmethod
    def of(cls, shapes: np.ndarray, crs: str | None, ground: Ground, *, banded: bool = False) -> Lines:
        """Of shapes of any size, in any CRS."""
        footprint = ground.area_from(crs)
        parts, rows = simple_parts(short_segments(shapes, crs))
        is_line = shapely.get_dimensions(parts) == 1
        parts = parts[is_line]
        if banded:
            parts = segmentized(parts, BAND_STEP_PX * footprint.pixel_length)
        segments = Segments.of(parts)
        segments = segments.where(np.isfinite(segments.bounds).all(1))
        if ground.zones.names:
            on_zones = Segments(
                ground.on_zones(segments.start, crs), ground.on_zones(segments.end, crs), segments.owner
            )
            segments = segments.parted(ground.zone_borders.cut(on_zones))
        start, end = footprint.segments_in_pixels(segments.start, segments.end)
        pixels = Segments(start, end, segments.owner)
        if ground.area is not None:
            pieces = ground.area_borders.cut(pixels)
            segments = segments.parted(pieces)
            pixels = pixels.parted(pieces)
        lengths = true_lengths(segments.start, segments.end, crs)
        places = ground.locate((segments.start + segments.end) / 2, crs)
        return cls(ground, segments, pixels, rows[is_line], lengths, places)

    def tally_beyond(self) -> np.ndarray:
        """For lines that are known to miss the grid."""
        return self.ground.tally(self._amounts(np.zeros((len(self.segments), STATE_COUNT))), self.places)

    def assess(self, store: TileStore, bands: np.ndarray | None, count: int) -> WetLines:
        """``bands`` are in pixels, one for each of the ``count`` features."""
        widths = None if bands is None else half_widths(self.pixels, bands[self.rows])
        shares = np.zeros((len(self.segments), STATE_COUNT))
        found = [(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros(0, np.uint8))]
        for pieces, states in states_along(self.pixels, widths, self.ground, store):
            np.add.at(shares.ravel(), pieces.segment * STATE_COUNT + states, pieces.share)
            is_wet = np.isin(states, WET)
            found.append((*pieces.where(is_wet), states[is_wet].astype(np.uint8)))
        segment, low, high, states = map(np.concatenate, zip(*found))
        order = np.lexsort((low, segment))
        stretches, own_shapes = self._stretches(Pieces(segment, low, high).where(order), states[order])

        amounts = self._amounts(shares)
        present = np.zeros((count, STATE_COUNT), bool)
        segment, state = np.nonzero(amounts)
        present[self.rows[self.segments.owner[segment]], state] = True
        return WetLines(self.ground.tally(amounts, self.places), weightiest(present), stretches, own_shapes)

    def _amounts(self, shares: np.ndarray) -> np.ndarray:
        """Lengths by (segment, state), from the shares that lie on the grid. The rest was not observed."""
        rest = 1 - shares.sum(1)
        rest[rest < ROUNDING] = 0
        if self.ground.area is not None:
            middles = (self.pixels.start + self.pixels.end) / 2
            rest[~shapely.contains_xy(self.ground.area_beyond, *middles.T)] = 0
        amounts = shares * self.lengths[:, None]
        amounts[:, UNOBSERVED] += rest * self.lengths
        amounts[:, OUTSIDE] = 0
        return amounts

    def _stretches(self, pieces: Pieces, states: np.ndarray) -> tuple[Stretches, np.ndarray]:
        """Wet pieces, in order, joined while their state and zone last. Also their shapes in the layer's CRS."""
        if not len(states):
            return Stretches(), np.empty(0, object)
        line = self.segments.owner[pieces.segment]
        zone = self.places.first_zone(len(self.segments))[pieces.segment]
        gap = (pieces.segment + pieces.low)[1:] - (pieces.segment + pieces.high)[:-1]
        after_gap = np.append(True, (gap > ROUNDING) | (line[1:] != line[:-1]))
        is_first = after_gap | np.append(True, (states[1:] != states[:-1]) | (zone[1:] != zone[:-1]))
        lengths = pieces.share * self.lengths[pieces.segment]

        unbroken = np.cumsum(after_gap) - 1
        surest = np.maximum.reduceat(states, np.flatnonzero(after_gap))
        ranks = ranked(surest, np.bincount(unbroken, lengths * (states >= LIKELY)), np.bincount(unbroken, lengths))
        stretches = Stretches(
            shapes=_joined(self.pixels, pieces, is_first),
            states=states[is_first],
            features=self.rows[line[is_first]],
            lengths=np.add.reduceat(lengths, np.flatnonzero(is_first)),
            ranks=ranks[unbroken[is_first]],
            zones=self.ground.zone_names(zone[is_first]),
        )
        return stretches, _joined(self.segments, pieces, is_first)


def _joined(segments: Segments, pieces: Pieces, is_first: np.ndarray) -> np.ndarray:
    """A LineString for each run of pieces, with no vertex where it only enters another pixel."""
    is_last = np.roll(is_first, -1)
    starts_segment = np.append(True, np.diff(pieces.segment) != 0)
    piece, is_end = np.nonzero(np.stack([is_first | starts_segment, is_last], axis=1))
    share = np.where(is_end, pieces.high[piece], pieces.low[piece])
    return shapely.linestrings(segments.at(pieces.segment[piece], share), indices=np.cumsum(is_first)[piece] - 1)


@dataclass(frozen=True, eq=False)
class WetLines:
    """What the flood does to a layer's lines."""

    tally: np.ndarray
    """In metres, or pixels without georeferencing."""
    states: np.ndarray
    """Of each feature."""
    stretches: Stretches
    own_shapes: np.ndarray
    """The stretches in the layer's CRS."""

    def by_feature(self) -> tuple[np.ndarray, np.ndarray]:
        """The rank and the zone of each feature, which go by its foremost stretch."""
        order = np.argsort(self.stretches.ranks, kind="stable")
        features, first = np.unique(self.stretches.features[order], return_index=True)
        ranks = np.zeros(len(self.states), int)
        ranks[features] = ranked(-first)
        zones = np.full(len(self.states), "", object)
        zones[features] = self.stretches.zones[order[first]]
        return ranks, zones
