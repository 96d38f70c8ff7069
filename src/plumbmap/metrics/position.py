"""How far features lie from a reference. Coordinates must be metric."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS

from plumbmap.geometry.projection import short_segments
from plumbmap.geometry.shapes import expand, simple_parts
from plumbmap.io.vectors import crs_of, geometries

MOST_POINTS = 1_000_000
ROUNDING_M = 1e-6


def in_metres(layers: Sequence[gpd.GeoDataFrame | gpd.GeoSeries]) -> list[np.ndarray]:
    """The layers' geometries in one projection that is true to scale around the first, if they are on the earth."""
    if crs_of(layers[0]) is None or layers[0].crs.geodetic_crs is None:
        return [geometries(layer) for layer in layers]
    first = layers[0]
    ellipsoid = first.crs.geodetic_crs.ellipsoid
    lon, lat = np.median(first.geometry.to_crs(4326).get_coordinates(), axis=0)
    local = CRS(proj="stere", lon_0=lon, lat_0=lat, a=ellipsoid.semi_major_metre, b=ellipsoid.semi_minor_metre)
    dense = [gpd.GeoSeries(short_segments(geometries(layer), crs_of(layer)), crs=layer.crs) for layer in layers]
    return [geometries(layer.to_crs(first.crs).to_crs(local)) for layer in dense]


def _outlines(shapes: np.ndarray) -> np.ndarray:
    return np.where(shapely.get_dimensions(shapes) == 2, shapely.boundary(shapes), shapes)


def _points(outlines: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Points at even steps along the outlines, with the row of each."""
    lines, rows = simple_parts(outlines)
    lengths = shapely.length(lines)
    step = max(step, lengths.sum() / MOST_POINTS)
    counts = np.ceil(lengths / step).astype(int)
    line, place = expand(counts)
    fraction = (place + 0.5) / counts[line]
    return shapely.line_interpolate_point(lines[line], fraction, normalized=True), rows[line]


def distances(shapes: np.ndarray, reference: np.ndarray, step: float, by_row: bool) -> tuple[np.ndarray, ...]:
    """Distances at even steps, both ways if ``by_row``; and reference points, with the row that should hold each."""
    ours = _outlines(shapes)
    theirs = _outlines(reference)
    points, rows = _points(ours, step)
    if by_row:
        truth, truth_rows = _points(theirs, step)
        gaps = np.append(shapely.distance(points, theirs[rows]), shapely.distance(truth, ours[truth_rows]))
        return gaps[np.isfinite(gaps)], truth, truth_rows
    links = shapely.shortest_line(points, theirs[shapely.STRtree(theirs).nearest(points)])
    return shapely.length(links), shapely.get_point(links, -1), rows


def line_iou(shapes: np.ndarray, reference: np.ndarray, width: float) -> float:
    """Lines count as strips of ``width``, polygons as themselves."""
    ours = _covered(shapes, width)
    theirs = _covered(reference, width)
    shared = (ours & theirs).area
    return float(shared / (ours.area + theirs.area - shared))


def _covered(shapes: np.ndarray, width: float) -> shapely.Geometry:
    margins = np.where(shapely.get_dimensions(shapes) == 2, 0, width / 2)
    return shapely.union_all(shapely.buffer(shapely.make_valid(shapes), margins))


def scores(
    shapes: np.ndarray, band: np.ndarray, reference: np.ndarray, step: float, by_row: bool
) -> dict[str, float | None]:
    """The distances to the reference, how much of it the bands hold, and their width against the RMS error."""
    gaps, truth, rows = distances(shapes, reference, step, by_row)
    shapely.prepare(band)
    half_width = np.nansum(shapely.area(band)) / (2 * np.nansum(shapely.length(shapes)))
    rms = np.sqrt(np.mean(gaps**2))
    return {
        "error": gaps.mean(),
        "median": np.median(gaps),
        "p95": np.quantile(gaps, 0.95),
        "coverage": shapely.intersects(band[rows], truth).mean(),
        "band_over_rms": half_width / rms if rms > ROUNDING_M else None,
    }
