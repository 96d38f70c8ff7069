"""Generated scenes with known truth, for the demo, for tests, and for trying things out."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from scipy import ndimage

from plumbmap.geometry.area import burn
from plumbmap.grid import Window, apply

CRS = "EPSG:32617"
LOOKS = 2.5
"""Of each pixel before the blur, which brings them to about 10."""
STREAM_BANDS = ("red", "green", "blue", "nir", "elevation", "intensity", "slope")


@dataclass(frozen=True, eq=False)
class Picture:
    """A raster in memory: ``values`` by (band, row, col), the bands' ``names``, and its place in `CRS`."""

    values: np.ndarray
    names: tuple[str, ...]
    transform: Affine

    def save(self, path: str | Path, **tags: str) -> Path:
        """Write a GeoTIFF, and return its path."""
        count, height, width = self.values.shape
        with rasterio.open(
            path, "w", "GTiff", width, height, count, CRS, self.transform, self.values.dtype, tiled=True
        ) as file:
            file.write(self.values)
            file.descriptions = self.names
            file.update_tags(**tags)
        return Path(path)


@dataclass(frozen=True, eq=False)
class Labelled:
    """An ``image``, misplaced ``labels``, and row for row the ``truth``."""

    image: Picture
    labels: gpd.GeoDataFrame
    truth: gpd.GeoDataFrame


def placed(pixel_size: float) -> Affine:
    """The transform of every generated scene: they share their upper left corner."""
    return Affine(pixel_size, 0, 540_000, 0, -pixel_size, 3_950_000)


def noise(rng: np.random.Generator, size: int, scale: float) -> np.ndarray:
    """A square of smooth noise with mean 0 and deviation 1. ``scale`` is the sigma of its blur, in pixels."""
    values = ndimage.gaussian_filter(rng.standard_normal((size, size), np.float32), scale, mode="wrap")
    return (values - values.mean()) / values.std()


def misplace(
    shapes: np.ndarray, sigma: float, length: float, shift: tuple[float, float] = (0, 0), seed: int = 0
) -> np.ndarray:
    """Rubber-sheet error: each coordinate is off by ``sigma``, together over about ``length``, plus ``shift``."""
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(0, 1 / length, (2, 2, 48)), rng.uniform(0, 2 * np.pi, (2, 1, 48))
    return shapely.transform(
        shapes, lambda xy: xy + shift + sigma * np.cos(xy @ waves + phases).sum(-1).T / np.sqrt(24)
    )


def speckled(rng: np.random.Generator, decibels: np.ndarray) -> np.ndarray:
    """Backscatter with the speckle of a few looks, which neighbouring pixels partly share."""
    speckle = ndimage.gaussian_filter(rng.gamma(LOOKS, 1 / LOOKS, decibels.shape), 0.6)
    return decibels + 10 * np.log10(speckle)


def layer(shapes: np.ndarray, pixel_size: float, fields: Mapping[str, Any]) -> gpd.GeoDataFrame:
    """Shapes in pixels, as a layer on the generated scenes."""
    on_map = shapely.transform(shapes, lambda xy: apply(placed(pixel_size), xy))
    return gpd.GeoDataFrame(fields, geometry=on_map, crs=CRS)


def labelled(
    values: np.ndarray, names: tuple[str, ...], pixel_size: float, labels: np.ndarray, truth: np.ndarray
) -> Labelled:
    """An image and shapes in its pixels, put on the map."""
    fields = {"name": [f"No. {i + 1}" for i in range(len(truth))]}
    image = Picture(values.astype(np.float32), names, placed(pixel_size))
    return Labelled(image, layer(labels, pixel_size, fields), layer(truth, pixel_size, fields))


def _network(rng: np.random.Generator, size: int) -> np.ndarray:
    """Two main streams that flow down the image, with tributaries from either side."""

    def reach(start: np.ndarray, end: np.ndarray) -> shapely.LineString:
        t, along = np.linspace(0, 1, 30)[:, None], end - start
        bends = sum(rng.normal(0, 0.07 / k) * np.sin(k * np.pi * t) for k in (1, 2, 3, 4, 5))
        xy = start + t * along + bends * along[::-1] * (1, -1)
        return shapely.LineString([start, *xy[1:-1], end])

    lines = []
    for x in (0.27, 0.73):
        nodes = np.column_stack([x + rng.normal(0, 0.02, 6), np.linspace(0.04, 0.96, 6)]) * size
        lines += [reach(a, b) for a, b in zip(nodes[:-1], nodes[1:])]
        lines += [reach(node + size * np.array([side * 0.19, -0.1]), node) for node in nodes[1:-1] for side in (-1, 1)]
    return np.array(lines)


def streams(size: int = 640, seed: int = 0, error: float = 4.0) -> Labelled:
    """Streams 4 m wide at 1 m pixels, partly under trees, in the seven bands of He et al."""
    rng = np.random.default_rng(seed)
    truth = _network(rng, size)
    distance = ndimage.distance_transform_edt(~burn(shapely.buffer(truth, 0.7), Window(0, 0, size, size)))
    channel, trees = np.clip(2.2 - distance, 0, 1), np.clip(3 * noise(rng, size, 9) - 1.5, 0, 1)
    water, texture = channel * (1 - trees), 0.03 * noise(rng, size, 30) + 0.02 * noise(rng, size, 1.5)
    optical = [
        (soil + texture * (1 + trees)) * (1 - water)
        + (leaf - soil) * trees
        + wet * water
        + rng.normal(0, 0.015, water.shape)
        for soil, leaf, wet in ((0.42, 0.14, 0.14), (0.42, 0.27, 0.2), (0.3, 0.14, 0.24), (0.5, 0.7, 0.1))
    ]
    valley = 1.5 * np.tanh(distance / 25) - 0.2 * channel + 0.5 * noise(rng, size, 20) + 0.08 * noise(rng, size, 2)
    elevation = 200 - 0.03 * np.arange(size)[:, None] + valley
    intensity = 0.5 - 0.2 * water - 0.1 * trees + rng.normal(0, 0.12, water.shape)
    values = np.stack([*optical, elevation, intensity, np.hypot(*np.gradient(elevation))])
    return labelled(values, STREAM_BANDS, 1.0, misplace(truth, error, 90, (0.75 * error, -0.5 * error), seed), truth)


def buildings(size: int = 384, seed: int = 0, error: float = 3.0) -> Labelled:
    """Rectangular roofs at 0.5 m pixels, each label off by a shared shift and a little of its own, in pixels."""
    rng = np.random.default_rng(seed)
    centres = 40 * np.array(list(np.ndindex(size // 40, size // 40))) + 28 + rng.uniform(-5, 5, (1, 2))
    turns = np.exp(1j * rng.uniform(0, np.pi, (len(centres), 1)))
    corners = (
        (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * rng.uniform(6, 12, (len(centres), 1, 2))) @ (1, 1j) * turns
    )
    rings = centres[:, None] + np.stack([corners.real, corners.imag], axis=-1)
    truth, offsets = shapely.polygons(rings), rng.normal((error, -error / 2), error / 3, (len(centres), 1, 2))
    roofs = ndimage.gaussian_filter(burn(truth, Window(0, 0, size, size)).astype(float), 0.6)
    values = np.stack([0.4 + tone * roofs + 0.05 * noise(rng, size, 3) for tone in (0.35, 0.1, 0.15)])
    return labelled(values, STREAM_BANDS[:3], 0.5, shapely.polygons(rings + offsets), truth)


def flood(size: int = 512, seed: int = 0) -> tuple[Picture, Picture]:
    """A Sentinel-1-like scene of a flooded valley (VV and VH in dB, at 10 m, with speckle), and its water mask."""
    rng = np.random.default_rng(seed)
    rows, cols = np.indices((size, size)) / size
    height = (
        9 * np.abs(cols - 0.5 - 0.16 * np.sin(7 * rows + seed))
        + 0.45 * noise(rng, size, size / 35)
        + 0.08 * noise(rng, size, 3)
    )
    water, ground = height < 1.1, 1.3 * noise(rng, size, 14) + 0.8 * noise(rng, size, 2)
    shallows = np.clip((height - 0.85) / 0.25, 0, 1) * 6
    bands = []
    for land, wet in ((-9.5, -21.0), (-16.0, -27.5)):
        bands.append(speckled(rng, np.where(water, wet + shallows, land + ground)))
    scene = Picture(np.stack(bands).astype(np.float32), ("VV", "VH"), placed(10))
    return scene, Picture(water[None].astype(np.uint8), ("water",), placed(10))
