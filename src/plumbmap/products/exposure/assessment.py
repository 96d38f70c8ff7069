"""A vector layer laid over the finished extent: its figures, what to draw, and the affected features."""

from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np

from plumbmap.io.tile_store import TileStore
from plumbmap.io.vectors import crs_of, free_name, geometries
from plumbmap.products.exposure import features
from plumbmap.products.exposure.ground import OUTSIDE, UNOBSERVED, WET, Ground, ranked
from plumbmap.products.exposure.layers import STATES, AssetLayer, Kind
from plumbmap.products.exposure.lines import Lines
from plumbmap.products.exposure.vectors import COUNT, LENGTH, Part

GEOMETRY_TYPES = {"point": "Point", "line": "LineString", "polygon": "Polygon"}


@dataclass(frozen=True, eq=False)
class Affected:
    """The features or stretches in the maximum extent, by rank, in their own CRS, with the user's fields and ours."""

    frame: gpd.GeoDataFrame
    kind: Kind
    state_field: str

    @property
    def declared_type(self) -> str | None:
        """The layer's type where there is no feature to tell it by."""
        return None if len(self.frame) else GEOMETRY_TYPES[self.kind]


@dataclass(frozen=True, eq=False)
class Assessment:
    """What the flood does to a layer's features of one kind."""

    measure: str
    tally: np.ndarray
    layer: AssetLayer
    affected: Affected


def assess(part: Part, plain: AssetLayer, ground: Ground, store: TileStore) -> Assessment:
    """``plain`` is the part as a layer that is not counted."""
    assess_kind = _assess_lines if part.kind == "line" else _assess_features
    return assess_kind(part, plain, ground, store)


def _assess_lines(part: Part, plain: AssetLayer, ground: Ground, store: TileStore) -> Assessment:
    lines = Lines.of(geometries(part.frame), crs_of(part.frame), ground, banded=part.bands is not None)
    wet = lines.assess(store, part.bands, len(part.frame))
    stretches = wet.stretches
    layer = _counted(plain, part, wet.states, *wet.by_feature())
    layer = replace(layer, stretches=replace(stretches, features=np.searchsorted(part.drawn, stretches.features)))
    frame = part.frame.iloc[stretches.features].copy()
    frame[frame.geometry.name] = gpd.array.from_shapely(wet.own_shapes, frame.crs)
    lengths = {f"flood_{ground.grid.unit}": stretches.lengths}
    affected = _affected(frame, part.kind, stretches.ranks, stretches.states, stretches.zones, lengths, ground)
    return Assessment(LENGTH, wet.tally, layer, affected)


def _assess_features(part: Part, plain: AssetLayer, ground: Ground, store: TileStore) -> Assessment:
    shapes = geometries(part.frame)
    crs = crs_of(part.frame)
    beyond = features.reach_beyond(shapes, part.pixels, crs, ground)
    overlaps = features.point_overlaps if part.kind == "point" else features.overlaps
    amounts = overlaps(part.pixels, ground, store)
    if part.bands is None:
        states = features.states_of(amounts, beyond)
    else:
        states = features.banded_states(part.pixels, part.bands, beyond, ground, store)
    places = features.places_of(shapes, crs, ground)
    zones = ground.zone_names(places.first_zone(len(shapes)))

    wet = np.flatnonzero(np.isin(states, WET))
    merits = {"flood_nearby": features.neighbours(part.pixels[wet], states[wet], ground.grid)}
    if part.kind == "polygon":
        unit = "m2" if ground.grid.crs else "px"
        merits[f"flood_{unit}"] = features.best_areas(part.pixels[wet], amounts[wet], ground.grid)
    ranks = np.zeros(len(shapes), int)
    ranks[wet] = ranked(states[wet], *merits.values())
    affected = _affected(part.frame.iloc[wet], part.kind, ranks[wet], states[wet], zones[wet], merits, ground)
    tally = features.tally_of(states, places, ground)
    return Assessment(COUNT, tally, _counted(plain, part, states, ranks, zones), affected)


def _counted(plain: AssetLayer, part: Part, states: np.ndarray, ranks: np.ndarray, zones: np.ndarray) -> AssetLayer:
    states = np.where(states == OUTSIDE, UNOBSERVED, states).astype(np.uint8)
    return replace(plain, states=states[part.drawn], ranks=ranks[part.drawn], zones=zones[part.drawn], counted=True)


def _affected(
    frame: gpd.GeoDataFrame,
    kind: Kind,
    ranks: np.ndarray,
    states: np.ndarray,
    zones: np.ndarray,
    amounts: dict[str, np.ndarray],
    ground: Ground,
) -> Affected:
    ours = {"flood_rank": ranks, "flood_state": np.array([STATES[state] for state in states], str)}
    if ground.zones.names:
        ours["flood_zone"] = zones.astype(str)
    ours |= amounts | {"flood_feature": frame.index.to_numpy()}
    names = {name: free_name(name, frame.columns) for name in ours}
    frame = frame.reset_index(drop=True).assign(**{names[name]: values for name, values in ours.items()})
    return Affected(frame.iloc[np.argsort(ranks, kind="stable")], kind, names["flood_state"])
