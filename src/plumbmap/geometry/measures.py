"""M values, which Shapely can read and carry but not build from arrays."""

import re

import numpy as np
import shapely

VERTEX = re.compile(r"[-\d][^,()]*")
HEADER = re.compile(r"([A-Z]{5,})( Z)? \(")


def with_measures(shapes: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """The shapes with M values, which are the Z values of ``measures``: the same shapes, vertex for vertex."""
    texts = shapely.to_wkt(shapes, rounding_precision=-1)
    values = (shapely.get_coordinates(shape, include_z=True)[:, 2] for shape in measures)
    return shapely.from_wkt([_measured(text, own) for text, own in zip(texts, values)], on_invalid="fix")


def _measured(text: str, values: np.ndarray) -> str:
    remaining = iter(values.tolist())
    text = VERTEX.sub(lambda vertex: f"{vertex[0]} {next(remaining)!r}", text)
    return HEADER.sub(lambda header: f"{header[1]}{header[2] or ' '}M (", text)
