"""Which bands are DEMs, and in what unit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pyproj import CRS

from plumbmap.errors import InputError
from plumbmap.notices import warn
from plumbmap.scenes.bands import ELEVATION, is_unnamed, surface_of, words
from plumbmap.scenes.layers import Evidence, Layer
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.source import Source

FOOT_M = 0.3048
US_FOOT_M = 1200 / 3937
METRES_IN = {"m": 1.0, "ft": FOOT_M, "us-ft": US_FOOT_M, "dm": 0.1, "cm": 0.01, "mm": 0.001}
UNIT_WORDS = {
    "m": "m", "metre": "m", "metres": "m", "meter": "m", "meters": "m", "ft": "ft", "foot": "ft", "feet": "ft",
    "ftus": "us-ft", "usft": "us-ft", "dm": "dm", "cm": "cm", "mm": "mm", "centimetre": "cm", "centimeter": "cm",
}  # fmt: skip
UNIT_TAGS = ("units", "vertical_units", "vertical_unit", "z_units", "zunits")
LOWEST_M = -500
HIGHEST_M = 9000
"""Land lies between the Dead Sea and Everest."""
LEAST_RELIEF_M = 2
MOST_BEND = 0.025
"""Heights bend from pixel to pixel by less than this share of their range. Pictures bend by 0.05 and more."""
PICTURE_BEND = 0.1
FEWEST_BENDS = 64


def find_dems(sources: Sequence[Source], height_units: str | None) -> list[Source]:
    """Name the DEM among unnamed bands. Tiles with the same bands get one decision."""
    mosaics: dict[tuple[str, ...], list[Source]] = {}
    for source in sources:
        if any(map(is_unnamed, source.names)) and not source.of_kind("elevation"):
            mosaics.setdefault(source.names, []).append(source)
    named = {}
    for tiles in mosaics.values():
        found = _dem_among(tiles, sources, height_units)
        if found:
            position, evidence = found
            for tile in tiles:
                layers = list(tile.layers)
                layers[position] = layers[position].named(ELEVATION, evidence)
                named[tile] = tile.having(layers)
    return _under_one_name([named.get(source, source) for source in sources])


def is_picture(layer: Layer) -> bool:
    """Whether a band is plainly no DEM, whatever its file is called: bytes as rough as a hillshade's."""
    return layer.dtype == np.uint8 and layer.scale == 1 and _is_rough(layer)


def _is_rough(layer: Layer) -> bool:
    values = layer.scaled_sample()
    bends = _bends([values], whole=layer.dtype.kind != "f")
    if bends.size < FEWEST_BENDS:
        return False
    low, high = np.nanquantile(values, [0.05, 0.95])
    return bool(bends.mean() > PICTURE_BEND * (high - low))


def in_metres(sources: Sequence[Source], option: str | None) -> tuple[list[Source], list[str]]:
    """The sources, set to read heights in metres, and what was decided. Tiles that say nothing follow the others."""
    dems = [(source, layer) for source in sources for layer in source.of_kind("elevation")]
    claims = {layer: (option, Evidence.OPTION) if option else _claim(source, layer) for source, layer in dems}
    by_band: dict[str, set[tuple[str, Evidence]]] = {layer.name: set() for layer in claims}
    for layer, claim in claims.items():
        if claim:
            by_band[layer.name].add(claim)
    converted = {}
    notes = []
    for source, layer in dems:
        claim = claims[layer] or _shared_claim(source, by_band[layer.name])
        unit = claim[0] if claim else "m"
        factor = METRES_IN[unit]
        converted[layer] = replace(layer, scale=layer.scale * factor, offset=layer.offset * factor)
        _check_range(source, converted[layer])
        reason = f"going by {claim[1]}" if claim else "as nothing says otherwise (see --height-units)"
        notes.append(f"{layer.name}: heights stored in {unit}, {reason}.")
    return [source.having(converted.get(layer, layer) for layer in source.layers) for source in sources], notes


def _dem_among(tiles: list[Source], scene: Sequence[Source], option: str | None) -> tuple[int, Evidence] | None:
    if len(tiles[0].layers) == 1:
        is_alone = len(tiles) == len(scene)
        if option and is_alone and not is_picture(tiles[0].layers[0]):
            return 0, Evidence.OPTION
        # A picture made from lidar may carry its vertical CRS too.
        tagged = [tile.layers[0] for tile in tiles if _claim(tile, tile.layers[0])]
        if any(layer.dtype != np.uint8 and not _is_rough(layer) for layer in tagged):
            return 0, Evidence.TAG
        if not is_alone and _continues_a_dem(tiles, [source for source in scene if source not in tiles]):
            return 0, Evidence.VALUES
    samples = [tile.sample() for tile in tiles]
    smooth = []
    for position, layer in enumerate(tiles[0].layers):
        own = [
            np.where(np.isnan(tile.layers[position].scaled_sample()), np.nan, sample[position])
            for tile, sample in zip(tiles, samples)
        ]
        if _looks_like_terrain(own, layer, tiles[0]):
            smooth.append(position)
    if len(smooth) == 1 and is_unnamed(tiles[0].names[smooth[0]]):
        return smooth[0], Evidence.VALUES
    return None


def _continues_a_dem(tiles: list[Source], others: list[Source]) -> bool:
    """Whether the rest of the scene is a DEM, beside which these tiles lie."""
    is_dem = all(len(source.layers) == 1 and source.of_kind("elevation") for source in others)
    return is_dem and not any(_same_ground(tile, source) for tile in tiles for source in others)


def _same_ground(a: Source, b: Source) -> bool:
    box = a.grid.covering(b.grid).box
    return bool(box.intersection(a.grid.window.box).area > 0.5 * min(box.area, a.grid.window.box.area))


def _bends(samples: Sequence[np.ndarray], *, whole: bool) -> np.ndarray:
    """Second differences along rows, less what rounding to whole numbers adds."""
    bends = pooled([np.abs(np.diff(sample, 2, axis=-1)) for sample in samples])
    return np.maximum(bends - 1, 0) if whole else bends


def _looks_like_terrain(samples: Sequence[np.ndarray], layer: Layer, source: Source) -> bool:
    """Heights vary far more across a scene than they bend from one pixel to the next; pictures do not."""
    values = pooled(samples)
    whole = bool((values == np.rint(values)).all())
    bends = _bends(samples, whole=whole)
    if bends.size < FEWEST_BENDS:
        return False
    low, high = np.quantile(values, [0.05, 0.95])
    relief = high - low
    if not (low > LOWEST_M and high < HIGHEST_M and relief > LEAST_RELIEF_M and bends.mean() < MOST_BEND * relief):
        return False
    if not whole or values.max() > 255:
        return True
    # Small whole numbers may also be classes, which jump, or a smooth picture, which has noise or other bands.
    steps = pooled([np.abs(np.diff(sample, axis=-1)) for sample in samples])
    steps = steps[steps > 0]
    is_gradual = steps.size > 0 and np.quantile(steps, 0.75) <= max(1, 0.1 * relief)
    is_clean = layer.dtype.itemsize > 1 or (source.grid.crs is not None and np.quantile(bends, 0.99) <= 1)
    return bool(len(source.layers) == 1 and is_gradual and is_clean)


def _under_one_name(sources: list[Source]) -> list[Source]:
    """Tiles called "dem", "elevation" or nothing are one mosaic. A DSM, a DTM and the user's names stay apart."""
    tiles = [source for source in sources if len(source.of_kind("elevation")) == 1]
    dems = {source: source.of_kind("elevation")[0] for source in tiles}
    vague = [s for s in tiles if dems[s].named_by != Evidence.OPTION and surface_of(dems[s].name) == ELEVATION]
    if not vague:
        return sources
    beside = (s for s in tiles if s not in vague and not any(_same_ground(s, other) for other in vague))
    name = dems[next(beside, vague[0])].name
    renamed = {dems[source]: dems[source].named(name, dems[source].named_by) for source in vague}
    return [source.having(renamed.get(layer, layer) for layer in source.layers) for source in sources]


def _claim(source: Source, layer: Layer) -> tuple[str, Evidence] | None:
    """The unit in the band's tags, the file's tags, or the vertical part of the CRS."""
    texts = [layer.unit_tag, *(source.tags.get(key, "") for key in UNIT_TAGS)]
    if source.grid.crs:
        texts += [axis.unit_name for axis in CRS(source.grid.crs).axis_info if axis.direction == "up"]
    for text in texts:
        found = words(text)
        # After a number, as in "DEM 2 ft", a unit gives the size of a pixel.
        units = [UNIT_WORDS[b] for a, b in zip(["", *found], found) if b in UNIT_WORDS and not a.isdigit()]
        if units:
            is_survey_foot = units[0] == "ft" and "us" in found
            return "us-ft" if is_survey_foot else units[0], Evidence.TAG
    return None


def _shared_claim(source: Source, others: set[tuple[str, Evidence]]) -> tuple[str, Evidence] | None:
    if len({round(METRES_IN[unit], 4) for unit, _ in others}) > 1:
        raise InputError(
            f"{source.label} does not say what unit its heights are in, and the other tiles differ. Tag its unit."
        )
    if not others and source.grid.crs and "foot" in CRS(source.grid.crs).axis_info[0].unit_name:
        warn(
            "%s has a CRS in feet and heights with no unit, which are read as metres. See --height-units.", source.label
        )
    return min(others, default=None)


def _check_range(source: Source, layer: Layer) -> None:
    heights = pooled([layer.scaled_sample()])
    if heights.size and (top := np.quantile(heights, 0.9)) > HIGHEST_M:
        raise InputError(
            f"{source.label} would have heights of {top:,.0f} m. If they are feet, say so with --height-units ft; "
            "otherwise set the file's scale or nodata tag."
        )
