"""The recipe of the model of roads on a DEM. It needs no labels: roads are cut into real terrain by program.

    python recipes/terrain.py TILES OUT.safetensors

TILES/terrain holds DEMs of any pixel size. Each is read as if its pixels were a metre wide, with its slopes kept.
"""

import sys
from pathlib import Path

import numpy as np
import rasterio
import teaching
import torch
import variation
from scipy import ndimage
from scipy.spatial import cKDTree

from plumbmap.models.channels import Inputs
from plumbmap.networks.network import Network

SIDE_PX = 192
PATCHES = 900
STEPS = 2500
FAR_PX = 12
BANDS = [("elevation", "elevation", "m")]
CREDIT = "Model trained on roads cut by program into public DEMs, among them Kartverket's (CC BY 4.0)."


def read_terrain(folder):
    """Heights in pixel widths."""
    surfaces = []
    for path in sorted((Path(folder) / "terrain").glob("*.tif")):
        with rasterio.open(path) as file:
            surfaces.append(file.read(1, masked=True).filled(np.nan) / file.res[0])
    return surfaces


def noise(rng, scale, side=SIDE_PX):
    values = ndimage.gaussian_filter(rng.standard_normal((side, side), np.float32), scale, mode="wrap")
    return values / values.std()


def natural_ground(surfaces, rng, side=SIDE_PX):
    """A piece of a real surface, steeper or flatter, with the hummocks and noise of lidar under forest."""
    while True:
        surface = surfaces[rng.integers(len(surfaces))]
        zoom = rng.uniform(max(1, side / 250), 3)
        span = int(side / zoom) + 1
        top, left = (rng.integers(n - span + 1) for n in surface.shape)
        part = surface[top : top + span, left : left + span]
        if np.isfinite(part).all() and part.std() > 0.05:
            break
    heights = ndimage.zoom(part - part.mean(), side / span, order=3, mode="nearest") * zoom * rng.uniform(0.2, 1.2)
    roughness = np.exp(rng.uniform(-2.5, 0.2)) * np.exp(0.4 * noise(rng, 15, side))
    return heights + roughness * sum(size * noise(rng, at, side) for at, size in ((0.6, 0.05), (1.5, 0.13), (4, 0.3)))


def route(rng, side, bend):
    """Points half a pixel apart on a winding line through the middle of a patch, as (row, col)."""
    count = 4 * side
    curvature = ndimage.gaussian_filter1d(rng.standard_normal(count), 40)
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(curvature / curvature.std() * bend / 2)
    points = np.cumsum(np.stack([np.sin(heading), np.cos(heading)], 1) / 2, 0)
    return points - points[count // 2] + side * rng.uniform(0.3, 0.7, 2)


def beside(points, side):
    """For each pixel, the nearest of the points and the signed distance to it."""
    pixels = np.indices((side, side)).reshape(2, -1).T
    distance, index = cKDTree(points[::2]).query(pixels, distance_upper_bound=40)
    index = np.minimum(2 * index, len(points) - 1)
    tangent = np.gradient(points, axis=0)[index] * 2
    away = pixels - points[index]
    across = tangent[:, 0] * away[:, 1] - tangent[:, 1] * away[:, 0]
    signed = np.where(distance < 3, across, np.sign(across + 1e-9) * np.minimum(distance, 1e3))
    return index.reshape(side, side), signed.reshape(side, side)


def with_road(heights, points, rng):
    """A graded bed with a crown, ditches on either side or none, and cut and fill slopes; and its mask."""
    index, signed = beside(points, len(heights))
    distance = np.abs(signed)

    def along(std, length):
        values = ndimage.gaussian_filter1d(rng.standard_normal(len(points)), 2 * length)
        return (std * values / values.std())[index]

    def each_side(low, high):
        return np.where(signed > 0, *rng.uniform(low, high, 2))

    ground = ndimage.map_coordinates(heights, points.T, order=1, mode="nearest")
    grade = ndimage.gaussian_filter1d(ground, rng.uniform(12, 60), mode="nearest")[index]
    level = grade + rng.uniform(-0.2, 0.7) + along(rng.uniform(0, 0.3), 20)
    half_width = rng.uniform(1.7, 6) * np.exp(along(0.07, 10) * np.sign(signed) + along(0.07, 10))
    level -= rng.uniform(0, 0.04) * np.minimum(distance, half_width)
    outside = np.maximum(distance - half_width, 0)
    depth = np.maximum(each_side(-0.5, 1.1) + along(0.25, 12), 0)
    fill = level - each_side(0.25, 0.8) * outside
    ditch = np.maximum(fill, level - depth)
    cut = ditch + each_side(0.3, 1.1) * np.maximum(outside - 2.5 * depth, 0)
    berm = each_side(-0.6, 0.6).clip(0) * np.exp(-(((outside - 2.5 * depth - 2) / 1.5) ** 2)) * (1 + along(0.4, 3))
    built = np.clip(heights + berm, fill, cut)
    worn = rng.uniform(0.75, 1) * np.clip((38 - distance) / 15, 0, 1)
    return heights + worn * (built - heights), distance, outside == 0


def with_gully(heights, rng):
    """A channel, which is no road."""
    distance = beside(route(rng, len(heights), 0.025), len(heights))[1]
    return heights - rng.uniform(0.3, 2.5) * np.exp(-(np.abs(distance / rng.uniform(1, 6)) ** 1.5))


def patch(surfaces, bands, rng):
    heights = natural_ground(surfaces, rng)
    if rng.random() < 0.35:
        heights = with_gully(heights, rng)
    distance = np.full(heights.shape, FAR_PX)
    bed = np.zeros(heights.shape, bool)
    for _ in range(1 + (rng.random() < 0.25)):
        heights, to_road, own = with_road(heights, route(rng, SIDE_PX, rng.uniform(0, 0.014)), rng)
        distance = np.minimum(distance, to_road)
        bed |= own
    heights = ndimage.gaussian_filter(heights, rng.uniform(0.3, 1.1)) + rng.uniform(0, 0.03) * noise(rng, 0.7)
    heights = heights[None].astype(np.float32)
    channels = Inputs.fit(bands, [heights], contrast=False).prepare(heights, ["elevation"])[:3]
    return np.concatenate([channels, [bed, distance]]).astype(np.float16)


def batches(patches):
    def draw(rng):
        chosen = rng.integers(len(patches), size=teaching.BATCH)
        crops = [teaching.crop(patches[i], rng.integers(66, 126, 2), rng.uniform(0.85, 1.2), rng) for i in chosen]
        channels, bed, distance, valid = torch.stack(crops).split([3, 1, 1, 1], 1)
        gain = (variation.uniform(channels, -0.7, 0.4) + variation.uniform(channels, -0.25, 0.25, 3)).exp()
        offset = variation.uniform(channels, -0.5, 0.5, 3) * torch.tensor([0.1, 0.1, 1]).view(3, 1, 1)
        return teaching.batch_of(channels * gain + offset, bed, distance, valid)

    return draw


if __name__ == "__main__":
    folder, out = sys.argv[1:]
    description = teaching.describe("road", BANDS, "compact", (24, 40, 64, 96), (0.8, 2.0), CREDIT)
    surfaces = read_terrain(folder)
    rng = np.random.default_rng(0)
    patches = [patch(surfaces, description.inputs.bands, rng) for _ in range(PATCHES)]
    teaching.teach(Network.seeded(description.network, 0), description, batches(patches), STEPS, out)
