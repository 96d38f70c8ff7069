"""Pictures and terrain with roads, roofs and fields that no model was trained on."""

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from common import CRS
from scipy import ndimage

METRE = Affine(1, 0, 540_000, 0, -1, 3_950_000)


def texture(size, scale, seed):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size, size)), scale)
    return values / values.std()


def signed_distance(shapes, size):
    """From each pixel's centre to the shapes; negative inside polygons."""
    rows, cols = np.indices((size, size)) + 0.5
    whole = shapely.union_all(shapes)
    if shapely.get_dimensions(whole) == 1:
        return shapely.distance(whole, shapely.points(cols, rows))
    inside = shapely.contains_xy(whole, cols, rows)
    return np.where(inside, -1, 1) * shapely.distance(whole.boundary, shapely.points(cols, rows))


def picture(shapes, size=192, half_width=3.5, colour=(150, 148, 145), pixel=1.0):
    """Grey roads or roofs in green scrub."""
    ground = np.reshape([70, 95, 55], (3, 1, 1)) + 14 * texture(size, 1.2, 0) + 10 * texture(size, 6, 1)
    cover = np.clip(half_width + 0.5 - signed_distance(shapes, size), 0, 1)
    surface = np.reshape(colour, (3, 1, 1)) + 3 * texture(size, 1, 2)
    return (ground + cover * (surface - ground)).clip(1, 254).astype(np.uint8), METRE @ Affine.scale(pixel), CRS


def hillside(road, size=256):
    """A bench 8 m wide, cut into a slope along a road that runs down the image."""
    rows, cols = np.indices((size, size)) + 0.5
    ground = 300 + 0.22 * cols + 0.02 * rows + 0.8 * texture(size, 12, 3) + 0.08 * texture(size, 1.5, 4)
    x, y = shapely.get_coordinates(road).T
    level = 300 + 0.22 * np.interp(rows, y, x) + 0.02 * rows
    side = 0.8 * np.maximum(signed_distance([road], size) - 4, 0)
    return np.clip(ground, level - side, level + side).astype(np.float32), METRE, CRS


def layer(shapes, shift=(0, 0), pixel=1.0, **fields):
    """Shapes in pixels, moved by ``shift`` pixels, as a layer on the pictures."""
    place = METRE @ Affine.scale(pixel) @ Affine.translation(*shift)
    return gpd.GeoDataFrame(fields, geometry=gpd.GeoSeries(shapes, crs=CRS).affine_transform(place.to_shapely()))


def off_by(result, truth):
    """The furthest that each feature is from its true place."""
    return shapely.hausdorff_distance(result.refined.geometry.array, truth.geometry.array, densify=0.1)
