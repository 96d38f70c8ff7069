"""Run folders with a known correction. All of `refine` is used but the search, so they take a moment."""

from dataclasses import replace
from unittest.mock import patch

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from common import CRS, raster

import plumbmap
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.shaping import with_fewest_vertices
from plumbmap.refinement.methods import METHODS

ORIGIN = np.array([540_000, 3_950_000])
SIDE = 400
STREETS = [
    "LINESTRING (20 200, 200 200)",
    "LINESTRING (200 200, 300 210, 380 200)",
    "LINESTRING (200 200, 200 100, 210 20)",
    "LINESTRING (100 200, 100 300, 100 380)",  # ends on the first, where that has no vertex
    "LINESTRING (40 300, 100 300, 160 300)",  # crosses the last at a vertex of both
    "LINESTRING (300 300, 380 380)",  # touches nothing
]
PARCELS = [
    "POLYGON ((50 50, 200 60, 190 200, 60 190, 50 50))",
    "POLYGON ((200 60, 350 40, 330 210, 190 200, 200 60))",
    "POLYGON ((60 190, 190 200, 330 210, 300 350, 90 330, 60 190), (150 250, 200 290, 220 250, 150 250))",
]


def layer(texts, **fields):
    """Shapes given in metres from the corner of the image."""
    shapes = shapely.from_wkt(texts) if isinstance(texts[0], str) else texts
    return gpd.GeoDataFrame(fields, geometry=list(shapes), crs=CRS).pipe(placed)


def placed(frame):
    return frame.set_geometry(frame.translate(*ORIGIN))


def wavy(xy):
    """A shift in metres at metres from the corner."""
    return np.column_stack([5 + 2 * np.sin(xy[:, 1] / 40), -4 + 2 * np.cos(xy[:, 0] / 50)])


def made_run(folder, labels, field=wavy, columns=(0, SIDE), side=SIDE, every_vertex=False, **options):
    """The image has 1 m pixels, and shows nothing of the features in its top fifth."""
    folder.parent.mkdir(exist_ok=True, parents=True)
    place = Affine(1, 0, ORIGIN[0] + columns[0], 0, -1, ORIGIN[1] + side)
    noise = np.random.default_rng(0).integers(60, 120, (side, columns[1] - columns[0]), np.uint8)
    image = raster(folder.with_suffix(".tif"), noise, transform=place)

    def run(method, watch):
        layout = method.layout
        metres = np.column_stack(place @ layout.vertex_places.xy.T) - ORIGIN
        shift = layout.allowed(field(metres) * (1, -1))
        seen = layout.visible & (layout.stations.positions(layout.paths.xy)[:, 1] > side / 5)
        estimate = Estimate(layout, shift, np.where(seen, 0.5, 1.5), 0.9 * seen, unseen_sigma=6)
        shift, kept = (shift, None) if every_vertex else with_fewest_vertices(estimate)
        method.correction = "detail"
        return replace(estimate, shift=shift, kept=kept)

    class NoModel:
        def save(self, path):
            path.write_bytes(b"model")

    with patch.multiple(METHODS["field"], run=run, model=lambda *_: (NoModel(), {})):
        return plumbmap.refine(image, labels, folder, **{"feature": "other", "width": 4, "max_shift": 12} | options)


def along(lines, count=40):
    """Points along every line, or outline."""
    lines = np.where(shapely.get_dimensions(lines) == 2, shapely.boundary(lines), lines)
    return shapely.line_interpolate_point(lines[:, None], np.linspace(0, 1, count), normalized=True)


def shapes(frame):
    return np.array(frame.geometry.array)
