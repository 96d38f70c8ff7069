"""Exposure beside a plain GeoPandas overlay: ``python benchmarks/exposure.py OUT [PART]...``.

Inputs are generated once and kept in OUT. ``overlay`` times the counting alone, on one core, and compares its figures.
``command`` times ``flood`` with and without assets; ``large`` does so with layers that reach far beyond the scene.
"""

import argparse
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from common import show, timed
from pyproj import Geod

import plumbmap
from plumbmap import synthetic
from plumbmap.io.tile_store import TileStore
from plumbmap.products.areas import Zones
from plumbmap.products.exposure.assets import Assets
from plumbmap.products.exposure.ground import Ground
from plumbmap.scenes.images import open_scene

SIDE_PX = 2240
VALLEY_PX = 560
BUILDINGS = 100_000
ROADS = 5000
LARGE_SIDES = 3
"""The large layers cover a square of so many sides of the scene, as densely."""
EXTENTS = ["minimum", "best", "maximum"]


def features(bounds, crs, times):
    """Buildings in villages and winding roads, in degrees as OpenStreetMap has them."""
    rng = np.random.default_rng(0)
    villages = rng.uniform(bounds[:2], bounds[2:], (500 * times, 2))
    middles = villages[rng.integers(len(villages), size=BUILDINGS * times)] + rng.normal(0, 250, (BUILDINGS * times, 2))
    turn = np.exp(1j * rng.uniform(0, np.pi, (len(middles), 1)))
    corners = np.array([2 + 1j, -2 + 1j, -2 - 1j, 2 - 1j]) * rng.uniform(2, 5, turn.shape) * turn
    buildings = shapely.polygons(middles[:, None] + np.stack([corners.real, corners.imag], axis=-1))
    heading = rng.uniform(0, 2 * np.pi, (ROADS * times, 1)) + rng.normal(0, 0.2, (ROADS * times, 12)).cumsum(1)
    steps = 40 * np.stack([np.cos(heading), np.sin(heading)], axis=-1)
    roads = shapely.linestrings(rng.uniform(bounds[:2], bounds[2:], (len(steps), 1, 2)) + steps.cumsum(1))
    return {
        "buildings": gpd.GeoDataFrame({"building": "yes"}, range(len(buildings)), geometry=buildings, crs=crs),
        "roads": gpd.GeoDataFrame({"name": [f"Road {i}" for i in range(len(roads))]}, geometry=roads, crs=crs),
    }


def generate(out):
    valley, _ = synthetic.flood(VALLEY_PX, seed=2)
    values = np.pad(valley.values, [(0, 0), *[(0, SIDE_PX - VALLEY_PX)] * 2], "symmetric").astype(np.float32)
    with rasterio.open(valley.save(out / "valley.tif")) as small:
        profile = small.profile | {"height": SIDE_PX, "width": SIDE_PX}
    with rasterio.open(out / "scene.tif", "w", **profile) as scene:
        scene.write(values)
        scene.descriptions = ("VV", "VH")
    bounds = np.array(scene.bounds)
    crs = profile["crs"]
    wider = np.append(bounds[:2], bounds[:2] + LARGE_SIDES * (bounds[2:] - bounds[:2]))
    for prefix, layers in {"": features(bounds, crs, 1), "large_": features(wider, crs, LARGE_SIDES**2)}.items():
        for name, frame in layers.items():
            frame.to_crs(4326).to_file(out / f"{prefix}{name}.gpkg")
    seeds = shapely.multipoints(np.random.default_rng(1).uniform(bounds[:2], bounds[2:], (12, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), shapely.box(*bounds).buffer(1000))
    zones = gpd.GeoDataFrame({"name": [f"District {i}" for i in range(12)]}, geometry=cells, crs=crs)
    zones = zones.set_geometry(zones.segmentize(50)).to_crs(4326)
    west, _, _, north = zones.total_bounds
    people = np.random.default_rng(2).exponential(3, (1, 400, 400)).astype(np.float32)
    place = Affine(1 / 1200, 0, west, 0, -1 / 1200, north)
    with rasterio.open(out / "people.tif", "w", "GTiff", 400, 400, 1, "EPSG:4326", place, "float32") as file:
        file.write(people)
    zones.to_file(out / "zones.gpkg")


def plain_overlay(out, name):
    """The totals of one layer from extent.gpkg."""
    figures = []
    for extent in EXTENTS:
        water = gpd.read_file(out / "mapped" / "extent.gpkg", layer=extent)
        if name == "people.tif":
            with rasterio.open(out / name) as file:
                row, col = np.indices(file.shape).reshape(2, -1)
                boxes = gpd.GeoSeries(shapely.box(col, row, col + 1, row + 1), crs=file.crs)
                boxes = boxes.affine_transform(file.transform.to_shapely()).to_crs(water.crs)
                cells = gpd.GeoDataFrame({"density": file.read(1).ravel() / boxes.area}, geometry=boxes)
            wet = cells.overlay(water)
            figures.append((wet.density * wet.area).sum())
            continue
        frame = gpd.read_file(out / name).to_crs(water.crs)
        if name == "roads.gpkg":
            figures.append(
                sum(map(Geod(ellps="WGS84").geometry_length, frame.overlay(water).to_crs(4326).geometry)) / 1e3
            )
        else:
            figures.append(frame.sjoin(water).index.nunique())
    return np.array(figures)


def overlay(out):
    if not (out / "mapped" / "run.json").exists():
        plumbmap.flood(out / "scene.tif", out / "mapped")
    extent = plumbmap.Prediction.open(out / "mapped").extent
    scene = open_scene(out / "scene.tif")
    store = TileStore(out / "tiles", scene.grid, {"extent": 1}, plumbmap.FloodSettings().tile)
    for window in store.missing():
        store.write(window, {"extent": window.cut(extent[None], scene.grid.window)})
    ground = Ground(scene, Zones.open(out / "zones.gpkg", None, scene))
    for name in ("buildings.gpkg", "roads.gpkg", "people.tif"):
        start = time.process_time()
        rows = Assets.open([out / name], [], ground).exposure(store).rows
        ours = time.process_time() - start
        expected = plain_overlay(out, name)
        plain = time.process_time() - start - ours
        found = pd.DataFrame(rows).loc[0, EXTENTS].to_numpy(float)
        figures = {"best": found[1], "largest_difference": np.abs(found / expected - 1).max()}
        show(name, {"cpu_seconds_with_zones": round(ours, 2), "overlay_cpu_seconds": round(plain, 1)} | figures)


def flood(out, name, *assets):
    words = [f"--assets={out / each}" for each in assets]
    run = ["-m", "plumbmap", "flood", out / "scene.tif", "-o", out / name, "--overwrite", "--zones", out / "zones.gpkg"]
    show(name, timed(*run, *words))


def command(out):
    flood(out, "without")
    flood(out, "with", "buildings.gpkg", "roads.gpkg", "people.tif")


def large(out):
    flood(out, "large", "large_buildings.gpkg", "large_roads.gpkg", "people.tif")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overlay, command, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=lambda text: Path(text).resolve())
    parser.add_argument("only", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    if not (given.out / "zones.gpkg").exists():
        generate(given.out)
    for chosen in given.only or parts:
        parts[chosen](given.out)
