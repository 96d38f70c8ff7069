"""Small jobs with known truth, made from the tiles that no model was trained on."""

from typing import NamedTuple

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.features
import shapely
import tiles
import torch
import variation

from plumbmap.geometry.skeletons import centre_lines
from plumbmap.grid import Window, apply
from plumbmap.synthetic import misplace

ERROR_M = {"road": 4.5, "building": 1.6, "field": 9.0}
"""The usual size of the errors that are put in."""
REPEATS = {"road": 1, "building": 3, "field": 2}
SIDE_PX = {"road": (180, 400), "building": (256, 512), "field": (400, 600)}
"""Every other job is smaller."""
SINGLES = 3
SHORTEST_SINGLE_PX = 40


class Job(NamedTuple):
    name: str
    feature: str
    image: tuple
    labels: gpd.GeoSeries
    truth: gpd.GeoSeries
    exact: bool
    whole: bool = True

    def singly(self):
        """A job for each of its longest features, alone."""
        for row in np.argsort(-self.labels.length.to_numpy(), kind="stable")[:SINGLES]:
            if self.labels.length.iloc[row] > SHORTEST_SINGLE_PX * self.image[1].a:
                yield self._replace(labels=self.labels.iloc[[row]], truth=self.truth.iloc[[row]], whole=False)


def held_out_jobs(folder):
    """A third are seen under other trees, light and colours; the errors are of five kinds, one of which is none."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    number = 0
    for feature, repeats in REPEATS.items():
        for image, labels in tiles.rows(folder, feature, held_out=True) * repeats:
            with rasterio.open(image) as file:
                side = min(SIDE_PX[feature][number % 2], file.width)
                colours = file.read()[:, :side, :side]
                place = file.transform, file.crs
            truth = _truth(feature, image, labels, side)
            number += 1
            if shapely.length(truth).sum() < 100 * place[0].a:
                continue
            if number % 3 == 0:
                colours = _elsewhere(colours, feature)
            kind = ("exact", "shift", "sheet", "sheet", "rough")[number % 5]
            wrong = _misplaced(truth, kind, ERROR_M[feature] * rng.uniform(0.6, 1.3), feature, rng)
            frames = (gpd.GeoSeries(shapes, crs=place[1]) for shapes in (wrong, truth))
            yield Job(f"{feature}_{image.stem}_{kind}", feature, (colours, *place), *frames, kind == "exact")


def _truth(feature, image, labels, side):
    with rasterio.open(labels) as file:
        mask = file.read(1)[:side, :side] == 1
        transform = file.transform
    if feature == "road":
        padded = np.pad(mask, 64)
        whole = Window(-64, -64, *padded.shape)
        lines = centre_lines(lambda window: window.cut(padded, whole), [Window(0, 0, side, side)])
        return shapely.transform(shapely.simplify(lines, 1.2), lambda xy: apply(transform, xy))
    ground = shapely.transform(Window(0, 0, side, side).box, lambda xy: apply(transform, xy))
    if feature == "field":
        shapes = shapely.get_parts(shapely.make_valid(gpd.read_file(image.with_suffix(".geojson")).geometry.array))
        shapes = shapes[shapely.area(shapely.intersection(shapes, ground)) > 0.3 * shapely.area(shapes)]
        whole = shapely.envelope(shapely.union_all(shapes))
        return shapes[shapely.distance(shapes, whole.boundary) > 1] if len(shapes) else shapes
    traced = rasterio.features.shapes(mask.view(np.uint8), mask, transform=transform)
    shapes = np.array([shapely.geometry.shape(shape) for shape, _ in traced], object)
    shapes = shapes[shapely.contains_properly(ground, shapes) & (shapely.area(shapes) > 20)]
    return shapely.simplify(shapes, 1.2 * transform.a)


def _elsewhere(colours, feature):
    image = torch.from_numpy(colours[None] / 255).float()
    image = variation.under_trees(image, float(feature == "road"))
    image = variation.refocused(variation.recoloured(variation.shaded(image, 0.5)))
    return (image[0].clamp(0.01, 0.99) * 255).byte().numpy()


def _misplaced(truth, kind, size, feature, rng):
    if kind == "exact":
        return truth
    angle = rng.uniform(0, 2 * np.pi)
    shift = size * np.array([np.cos(angle), np.sin(angle)]) * (1.4 if kind == "shift" else 0.8)
    sigma = size * (0.15 if kind == "shift" else 0.7)
    length = size * (12 if kind == "rough" else 30)
    seed = rng.integers(2**31)
    if feature != "building":
        return misplace(truth, sigma, length, shift, seed)
    centres = shapely.centroid(truth)
    moves = shapely.get_coordinates(misplace(centres, sigma, length, shift, seed)) - shapely.get_coordinates(centres)
    moves += rng.normal(0, size * (0.4 if kind == "rough" else 0.15), moves.shape)
    return np.array([shapely.affinity.translate(shape, *move) for shape, move in zip(truth, moves)])
