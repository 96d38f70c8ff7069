"""Small generated files, and one stock of awkward geometries."""

import subprocess
import sys

import numpy as np
import rasterio
import shapely
from affine import Affine

from plumbmap.alignment.layout import Layout, Roles
from plumbmap.scenes.images import open_scene
from plumbmap.settings import SceneSettings

CRS = "EPSG:32617"
PLACE = Affine(10, 0, 540_000, 0, -10, 3_950_000)
QUICK = {"steps": 35, "rounds": 4, "width": 4, "max_shift": 12}
AWKWARD = shapely.from_wkt([
    "MULTILINESTRING ((20 20, 60 25), (70 30, 110 20))",
    "LINESTRING Z (20 50 1, 60 55 2, 100 50 4)",
    "LINESTRING (20 80, 60 80, 60 110, 20 80)",
    "LINESTRING (80 80, 80 80, 120 85, 120 85)",
    "LINESTRING (130 130, 130 130)",
    "POLYGON ((150 20, 220 25, 200 90, 140 70, 150 20), (170 40, 180 60, 190 40, 170 40))",
    "POLYGON ((150 120, 190 160, 190 120, 150 160, 150 120))",
    "GEOMETRYCOLLECTION (POINT (30 200), LINESTRING (40 200, 90 210))",
    "POINT (100 150)",
    "LINESTRING EMPTY",
    None,
])  # fmt: skip


def raster(path, values, names=None, crs=CRS, transform=PLACE, driver="GTiff", **more):
    values = values[None] if values.ndim == 2 else values
    later = {name: more.pop(name) for name in ("scales", "offsets", "units", "colorinterp") if name in more}
    count, height, width = values.shape
    with rasterio.open(path, "w", driver, width, height, count, crs, transform, values.dtype, **more) as file:
        for name, value in (later | ({"descriptions": names} if names else {})).items():
            setattr(file, name, value)
        file.write(values)
    return path


def read(image, is_radar=False, **options):
    scene = open_scene(image, SceneSettings(**options), is_radar=is_radar)
    return scene.read(scene.grid.window)


def layout_of(shapes, locked=None, shape="auto", max_shift=12):
    shapes = np.array(shapes, object)
    no = np.zeros(len(shapes), bool)
    roles = Roles(no.astype(int), np.full(len(shapes), 2.0), no if locked is None else np.array(locked), no)
    return Layout.build(shapely.force_2d(shapes), shapes, roles, shapely.box(0, 0, 500, 500), max_shift, 6, shape)


def command(*words):
    return [sys.executable, "-m", "plumbmap", *map(str, words)]


def cli(*words, **how):
    return subprocess.run(command(*words), capture_output=True, text=True, **how)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def best(result):
    return np.isin(result.extent, (2, 3))
