"""The labelled tiles that the imagery models learn from, and which of them are held out."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.features
import shapely
from scipy import ndimage
from skimage.morphology import skeletonize

TABLES = {"road": "roads.csv", "building": "buildings.csv", "field": "fields.csv"}
HELD_OUT_EVERY = 7
FAR_PX = 12
ROAD_HALF_WIDTH_M = 3.5
"""As the masks of the road tiles have it."""


class Tile(NamedTuple):
    layers: np.ndarray
    """Three bands, the class's mask, and the distance to its centre line or outline in pixels."""
    pixel_size: float


def rows(folder, feature, *, held_out):
    """Paths of (image, mask). Held-out tiles train no model: the bands are calibrated on them."""
    table = list(csv.DictReader((Path(folder) / TABLES[feature]).read_text().splitlines()))
    chosen = [row for i, row in enumerate(table) if (i % HELD_OUT_EVERY == 3) == held_out]
    return [(Path(folder) / row["image"], Path(folder) / row["labels"]) for row in chosen]


def load(image, labels, feature):
    with rasterio.open(image) as file:
        colours = file.read() / 255
        transform = file.transform
    with rasterio.open(labels) as file:
        mask = file.read(1) == 1
    if feature == "road":
        distance = _distance_to(skeletonize(np.pad(mask, 8, "edge"))[8:-8, 8:-8])
    else:
        distance = np.where(mask, _distance_to(~mask), _distance_to(mask)) - 0.5
    if feature == "field":  # a border that two fields share is not in the mask
        borders = gpd.read_file(image.with_suffix(".geojson")).boundary
        burnt = rasterio.features.rasterize(borders, mask.shape, transform=transform) > 0
        burnt[[0, -1]] = burnt[:, [0, -1]] = False
        distance = np.minimum(distance, _distance_to(burnt) + 0.2)
    return Tile(np.concatenate([colours, [mask, distance]]).astype(np.float16), transform.a)


def town_streets(folder):
    """The building tiles that show streets, with the model-labelled centre lines of town_streets.json.

    Each line there is x, y, x, y and so on, in the tile's pixels.
    """
    for name, lines in json.loads(Path(__file__).with_name("town_streets.json").read_bytes()).items():
        with rasterio.open(Path(folder) / "buildings" / f"{name}.tif") as file:
            colours = file.read() / 255
            pixel_size = file.res[0]
        network = shapely.MultiLineString([np.reshape(line, (-1, 2)) for line in lines])
        rows, cols = np.indices(colours.shape[1:]) + 0.5
        distance = shapely.distance(network, shapely.points(cols, rows))
        mask = distance < ROAD_HALF_WIDTH_M / pixel_size
        yield Tile(np.concatenate([colours, [mask, np.minimum(distance, 2 * FAR_PX)]]), pixel_size)


def widened(tile):
    """A fine tile with pixels twice as large, mirrored outward so that a road crop fits."""
    bands, rows, cols = tile.layers.shape
    layers = tile.layers.astype(np.float32).reshape(bands, rows // 2, 2, cols // 2, 2).mean((2, 4))
    layers[-1] /= 2
    return Tile(np.pad(layers, ((0, 0), (64, 64), (64, 64)), "reflect"), 2 * tile.pixel_size)


def _distance_to(mask):
    if not mask.any():
        return np.full(mask.shape, FAR_PX)
    return np.minimum(ndimage.distance_transform_edt(~mask), FAR_PX)
