"""Tiny generated files under the names that the manual's examples use."""

import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import geopandas as gpd
import pystac
import rasterio
import rasterio.features
import shapely
from brief import small_radar
from common import raster

import plumbmap
from plumbmap import synthetic, tutorial
from plumbmap.synthetic_valleys import Valleys

RADAR_PX = 192
"""The least that leaves `train` blocks to hold out."""
TOWN_PX = 256
ADDRESS = re.compile(r"""\w+://(?:[^\s"'?]*/)?([^\s"'?/]*)""")
"""Of any kind, with its last part."""
COPIES = {
    "may_19.tif": "before.tif",
    "later.tif": "scene.tif",
    "copernicus.tif": "dem.tif",
    "cropland.tif": "population.tif",
    "new.tif": "image.tif",
    "west.tif": "image.tif",
    "east.tif": "image.tif",
}


def write_all(folder):
    """The town lies in a corner of the flood plain, so its roads serve both jobs."""
    tutorial.write_floodplain(folder, RADAR_PX)
    for name in ("roads.gpkg", "buildings.gpkg"):
        (folder / name).unlink()
    tutorial.write_town(folder, TOWN_PX)
    for name, source in COPIES.items():
        shutil.copy(folder / source, folder / name)
    return folder


def supply(server, text):
    """Make the further inputs that an example names, in the current folder, and then `supply_tutorial`."""
    for name, make in MAKERS.items():
        if re.search(rf"\b{re.escape(name)}\b", text) and not Path(name).exists():
            make(Path(name))
    return supply_tutorial(server, text)


def supply_tutorial(server, text):
    """Save decisions as from the review page, and lead every address to the current folder of ``server``."""
    if "decisions.csv" in text:
        Path("decisions.csv").write_text("feature,decision\n1,accept\n2,accept\n", encoding="utf-8")
    return ADDRESS.sub(lambda address: server.url(f"{Path.cwd().name}/{address[1]}"), text)


def part_of_the_scene(path):
    with rasterio.open("scene.tif") as scene:
        left, bottom, right, top = scene.bounds
    box = shapely.box(left + 200, bottom + 200, right - 200, top - 200)
    gpd.GeoSeries([box], crs=synthetic.CRS).to_file(path)


def water(path):
    with rasterio.open("truth.tif") as truth:
        shapes = rasterio.features.shapes(truth.read(1), truth.read(1), transform=truth.transform)
    gpd.GeoSeries([shapely.geometry.shape(shape) for shape, _ in shapes], crs=synthetic.CRS).to_file(path)


def lakes(path):
    synthetic.layer(shapely.buffer([shapely.Point(90, 90)], 8), 10, {}).to_file(path)


def opera_product(folder):
    folder.mkdir()
    with rasterio.open("scene.tif") as scene:
        for name, decibels in zip(scene.descriptions, scene.read()):
            stem = "OPERA_L2_RTC-S1_T001-000001-IW1_20240531T172005Z_20240601T000000Z_S1A_30_v1.0"
            raster(folder / f"{stem}_{name}.tif", 10 ** (decibels / 10))
    return folder


def half_of_the_roads(path):
    roads = gpd.read_file("roads.gpkg")
    is_west = roads.centroid.x < roads.centroid.x.median()
    roads[is_west == (path.stem == "west")].to_file(path)


def flowlines(path):
    """With a DEM of their own, under the town."""
    valleys = Valleys(size=64).make()
    valleys.image.save("dem.tif")
    valleys.labels.to_file(path)


def chips(path):
    lines = ["image,labels"]
    for seed in range(3):
        small_radar(f"chip_{seed}.tif", seed)
        synthetic.flood(64, seed)[1].save(f"mask_{seed}.tif")
        lines.append(f"chip_{seed}.tif,mask_{seed}.tif")
    path.write_text("\n".join(lines), encoding="utf-8")


def stac_item(path):
    item = pystac.Item("scene", None, None, datetime(2024, 5, 31, 17, 20, tzinfo=UTC), {})
    for file in sorted(opera_product(Path("assets")).iterdir()):
        item.add_asset(file.stem[-2:].lower(), pystac.Asset(file.as_posix(), roles=["data"]))
    path.write_text(json.dumps(item.to_dict()), encoding="utf-8")


MAKERS = {
    "item.json": stac_item,
    "may_07.tif": lambda path: small_radar(path, seed=7, size=RADAR_PX),
    "ortho.tif": lambda path: shutil.copy("image.tif", path),
    "area.gpkg": part_of_the_scene,
    "looked_at.gpkg": part_of_the_scene,
    "water.gpkg": water,
    "lakes.gpkg": lakes,
    "OPERA_folder": opera_product,
    "west.gpkg": half_of_the_roads,
    "east.gpkg": half_of_the_roads,
    "flowlines.gpkg": flowlines,
    "chips.csv": chips,
    "scenes.csv": chips,
    "test.csv": chips,
    "first/run.json": lambda path: plumbmap.flood("scene.tif", path.parent, products=False),
}
