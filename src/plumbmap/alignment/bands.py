"""Error bands: buffers whose width varies along the line."""

import numpy as np
import shapely

from plumbmap.alignment.paths import Paths
from plumbmap.geometry.shapes import expand

Z95 = 1.96
STEP = 1.06
"""Half-widths are rounded to powers of this, so that a long run of like ones is a single buffer."""


def bands(paths: Paths, xy: np.ndarray, half_width: np.ndarray, rows: int) -> np.ndarray:
    """One multipolygon for each row, around its paths; None for a row that has none."""
    level = np.round(np.log(np.maximum(half_width, 1e-3)) / np.log(STEP))
    starts = np.flatnonzero(np.append(True, (np.diff(level) != 0) | (np.diff(paths.path) != 0)))
    last = paths.last[paths.path[starts]]
    stops = np.minimum(np.append(starts[1:], len(xy)), last)
    run, place = expand(np.maximum(stops - starts + 1, 2))
    lines = shapely.linestrings(xy[np.minimum(starts[run] + place, last[run])], indices=run)
    pieces, row = shapely.buffer(lines, STEP ** level[starts], quad_segs=4), paths.row[paths.path[starts]]
    order = np.argsort(row, kind="stable")
    present, first = np.unique(row[order], return_index=True)
    out = np.full(rows, None)
    out[present] = [
        shapely.union_all(part) if len(part) > 1 else part[0] for part in np.split(pieces[order], first[1:])
    ]
    return out
