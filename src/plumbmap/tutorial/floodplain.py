"""A river valley in Sentinel-1 before and during a flood, and what lies in it. Lengths are in pixels."""

from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree

from plumbmap.synthetic import Picture, layer, noise, placed, speckled

PIXEL_M = 10
RIVER_HALF_WIDTH_PX = 4
FLOOD_DEPTH_M = 3.0
FIELD_PX = 30
CELL_PX = 8
"""Of the raster of people."""
PEOPLE_PER_HOUSE = 4.5
LAND_DB = (-9.5, -16.0)
WATER_DB = (-21.0, -27.5)
"""VV and VH, as for the land."""
SHALLOWS_DB = 6.0
"""How much brighter water is where plants stand out of it."""
SHADOW_SLOPE = 0.45
"""Ground that falls away from the radar more steeply than this is dark."""
VILLAGES = {
    "Upton": (0.3, 0.14),
    "Mill End": (0.6, 0.3),
    "Longford": (0.36, 0.55),
    "Eastby": (0.66, 0.72),
    "Netherby": (0.22, 0.84),
}
"""Across and down, as shares of the scene."""
DISTRICTS = {"Upper Vale": (0.4, 0.15), "West Bank": (0.25, 0.6), "East Bank": (0.7, 0.55), "Lower Vale": (0.5, 0.95)}
ROADS = {
    "West Road": [(0.24, 0.02), "Upton", (0.27, 0.36), "Longford", (0.3, 0.7), "Netherby", (0.2, 0.98)],
    "East Road": [(0.68, 0.02), "Mill End", (0.62, 0.52), "Eastby", (0.7, 0.98)],
    "Mill Bridge": ["Upton", (0.47, 0.2), "Mill End"],
    "Causeway": ["Longford", (0.5, 0.66), "Eastby"],
}


def write_floodplain(folder: str | Path, size: int = 1024, seed: int = 0) -> Path:
    """Write the files of the tutorial on flood maps.

    The rasters are ``scene.tif`` and ``before.tif`` (VV and VH in dB), ``dem.tif``, ``population.tif``, and
    ``truth.tif``, which is 1 on flooded ground. The layers are ``districts.gpkg``, ``roads.gpkg``, ``places.gpkg``,
    ``clinics.gpkg`` and ``buildings.gpkg``.

    Args:
        folder: Where to write them. It is made if need be, and files of the same names are replaced.
        size: The side of the scene, in pixels of 10 m; 64 or more.
        seed: Each gives another valley.

    Returns:
        The folder.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    from_river, above_river = _valley(rng, size)
    river = from_river < RIVER_HALF_WIDTH_PX
    normal_depth = np.where(river, FLOOD_DEPTH_M, 0)
    flood_depth = np.maximum(FLOOD_DEPTH_M - above_river, normal_depth)
    land = _land_brightness(rng, above_river)
    place = placed(PIXEL_M)
    for name, depth, day in (("before", normal_depth, "2024-05-19"), ("scene", flood_depth, "2024-05-31")):
        scene = Picture(_radar(rng, land, depth), ("VV", "VH"), place)
        scene.save(folder / f"{name}.tif", acquisition_time=f"{day}T17:20:05Z")
    Picture((120 + above_river[None]).astype(np.float32), ("elevation",), place).save(folder / "dem.tif")
    flooded = (flood_depth > 0) & ~river
    Picture(flooded[None].astype(np.uint8), ("flood",), place).save(folder / "truth.tif")
    _write_settlement(folder, rng, from_river)
    return folder


def _valley(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The distance to the river, and the height above it in metres: a flood plain, with hills to the east."""
    down, across = np.indices((size, size)) / size
    phase = rng.uniform(-0.5, 0.5)
    aside = across - 0.46 - 0.05 * np.sin(9 * down + phase) - 0.015 * np.sin(31 * down)
    from_river = ndimage.distance_transform_edt(np.abs(aside) * size > 1)
    plain = 24 * from_river / size + 0.9 * noise(rng, size, size / 40) + 0.12 * noise(rng, size, 3)
    rise = np.clip((across - 0.78) / 0.12, 0, 1) ** 2
    hills = rise * size * (0.2 + 0.055 * noise(rng, size, size / 70))
    return from_river, np.maximum(plain, 0) + hills


def _land_brightness(rng: np.random.Generator, heights: np.ndarray) -> np.ndarray:
    """In dB above the usual: fields, and slopes as a radar in the west sees them."""
    size = len(heights)
    centres = rng.uniform(0, size, (size**2 // FIELD_PX**2, 2))
    field = KDTree(centres).query(np.indices(heights.shape).transpose(1, 2, 0), p=1)[1]
    fields = rng.normal(0, 1.2, len(centres))[field] + 0.5 * noise(rng, size, 2)
    slope = np.gradient(heights, PIXEL_M, axis=1)
    return np.where(slope < -SHADOW_SLOPE, WATER_DB[0] - LAND_DB[0], fields + 5 * slope)


def _radar(rng: np.random.Generator, land: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
    """VV and VH in dB."""
    shallows = SHALLOWS_DB * np.clip(1 - depth_m / 0.5, 0, 1)
    bands = [np.where(depth_m > 0, wet + shallows, dry + land) for dry, wet in zip(LAND_DB, WATER_DB)]
    return np.stack([speckled(rng, band) for band in bands]).astype(np.float32)


def _write_settlement(folder: Path, rng: np.random.Generator, from_river: np.ndarray) -> None:
    size = len(from_river)
    villages = size * np.array(list(VILLAGES.values()))
    sites = np.repeat(villages, size // 4, axis=0)
    sites = np.clip(sites + rng.normal(0, size / 45, sites.shape), 1, size - 2)
    col, row = sites.astype(int).T
    sites = sites[from_river[row, col] > 2 * RIVER_HALF_WIDTH_PX]
    routes = [[VILLAGES[stop] if isinstance(stop, str) else stop for stop in stops] for stops in ROADS.values()]
    roads = [shapely.LineString(size * np.array(route)) for route in routes]
    seats = shapely.multipoints(size * np.array(list(DISTRICTS.values())))
    scene = shapely.box(0, 0, size, size)
    districts = shapely.get_parts(shapely.voronoi_polygons(seats, extend_to=scene, ordered=True))
    clinics = shapely.points(villages + size * np.array([0.012, 0.015]))

    layers = {
        "districts": (shapely.intersection(districts, scene), {"name": list(DISTRICTS)}),
        "roads": (np.array(roads), {"name": list(ROADS)}),
        "places": (shapely.points(villages), {"name": list(VILLAGES)}),
        "clinics": (clinics, {"name": [f"{name} clinic" for name in VILLAGES]}),
        "buildings": (shapely.box(*(sites - 0.5).T, *(sites + 0.5).T), {}),
    }
    for name, (shapes, fields) in layers.items():
        layer(shapes, PIXEL_M, fields).to_file(folder / f"{name}.gpkg")
    edges = np.arange(0, size + 1, CELL_PX)
    houses = np.histogram2d(sites[:, 1], sites[:, 0], (edges, edges))[0]
    people = (PEOPLE_PER_HOUSE * houses[None]).astype(np.float32)
    Picture(people, ("people",), placed(PIXEL_M * CELL_PX)).save(folder / "population.tif")
