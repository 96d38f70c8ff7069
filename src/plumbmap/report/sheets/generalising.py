"""Measures by which a map chooses among more features than it has room for. Lengths are millimetres of the page."""

import numpy as np
import pandas as pd
import shapely

from plumbmap.geometry.shapes import expand
from plumbmap.report.sheets.page import path_of

MAIN_CLASSES = {"highway": ("secondary", "primary", "trunk", "motorway"), "place": ("village", "town", "city")}
"""Values of OpenStreetMap's keys, in rising importance."""
CROWD_SQUARE_MM = 8


def points_along(lines: np.ndarray, step: float) -> np.ndarray:
    """Points on the lines, at most ``step`` apart."""
    path = path_of(lines)
    xy = np.asarray(path.vertices)
    ends = np.flatnonzero(np.asarray(path.codes) == path.LINETO)
    spans = xy[ends - 1] - xy[ends]
    counts = np.ceil(np.hypot(*spans.T) / step).astype(int)
    segment, place = expand(counts)
    return xy[ends[segment]] + spans[segment] * (place / counts[segment])[:, None]


def thinned(places: np.ndarray, spacing: float) -> np.ndarray:
    """The first of the places in each square of that side, in their order."""
    return np.flatnonzero(~pd.Index(_squares(places, spacing)).duplicated())


def crowding(lines: np.ndarray) -> np.ndarray:
    """About how many of the lines run through the square in which each one's middle lies."""
    lengths = shapely.length(lines)
    middles = np.nan_to_num(shapely.bounds(lines)).reshape(-1, 2, 2).mean(1)
    _, square = np.unique(_squares(middles, CROWD_SQUARE_MM), return_inverse=True)
    return np.bincount(square, np.minimum(lengths / CROWD_SQUARE_MM, 1))[square]


def _squares(places: np.ndarray, side: float) -> np.ndarray:
    """One number for each square of a lattice."""
    return (places // side) @ (1, 1j)


def importance_of(fields: pd.DataFrame) -> np.ndarray:
    """From 0: by the class of a road or a settlement, and within a class by population."""
    importance = np.zeros(len(fields))
    for name, column in fields.items():
        key = str(name).lower()
        if key in MAIN_CLASSES:
            importance += pd.Index(MAIN_CLASSES[key]).get_indexer(column.astype(str)) + 1
        elif key == "population":
            importance += pd.to_numeric(column.astype(str), errors="coerce").rank(pct=True).fillna(0).to_numpy()
    return importance
