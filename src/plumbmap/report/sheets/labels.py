"""Names on a map. Each takes the best of its places that is still free, or is left out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.inks import WHITE
from plumbmap.report.sheets.page import Box, Page, Pen, Writing, strokes

LONGEST_MM = 48
PAPER_A_LABEL_MM2 = 450
"""With less, names would hide the water."""
CLEARANCE_MM = 0.8
PLATE_OPACITY = 0.82
PLATE_INSET = 0.35
"""The round ends of the plate under a name begin this share of its height inside the name."""
DESCENT = 0.28
ASCENT = 0.92
"""Of the letters, as shares of their size."""
POINT_GAP_MM = 2.4
POINT_SIDES = np.array([(1, 0), (-1, 0), (0.7, 0.7), (-0.7, 0.7), (0.7, -0.7), (-0.7, -0.7), (0, 1), (0, -1)])
LINE_SHARES = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9])
LINE_GAP_MM = 1.1
MOST_BEND_MM = 1.2
"""How far a line may stray from the straight name beside it."""
AREA_LATTICE = 7


class Label(NamedTuple):
    """A name for a point, a line or a polygon on the page."""

    text: str
    lettering: Lettering
    shape: shapely.Geometry


@dataclass(frozen=True)
class _Places:
    """The middles of a name's possible places, best first, and its direction at each as a unit vector."""

    middles: np.ndarray
    directions: np.ndarray

    @classmethod
    def level(cls, middles: np.ndarray) -> _Places:
        return cls(middles, np.tile((1.0, 0.0), (len(middles), 1)))

    def at(self, along: float, across: float) -> np.ndarray:
        return self.middles + along * self.directions + across * _left_of(self.directions)

    def boxes(self, size: np.ndarray) -> np.ndarray:
        corners = (size / 2 + CLEARANCE_MM / 2) * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        return shapely.polygons(np.stack([self.at(*corner) for corner in corners], 1))


def draw_labels(page: Page, box: Box, labels: Iterable[Label], markers: np.ndarray, busy: np.ndarray) -> None:
    """Earlier labels choose first. None leaves the box, or touches another or one of the ``markers``.

    Where it has the choice, a label covers the fewest ``busy`` points, and keeps away from others' markers.
    """
    marker_tree = shapely.STRtree(markers)
    busy_tree = shapely.STRtree(shapely.points(busy))
    taken: list[shapely.Polygon] = []
    for label in labels:
        if len(taken) * PAPER_A_LABEL_MM2 > box.width * box.height:
            break
        text = page.fonts.shortened(label.text, label.lettering, LONGEST_MM)
        size = np.array([page.fonts.width(text, label.lettering), (DESCENT + ASCENT) * label.lettering.height])
        places = (_beside_point, _along_line, _inside_polygon)[shapely.get_dimensions(label.shape)](label.shape, size)
        if not text or not len(places.middles):
            continue
        boxes = places.boxes(size)
        is_free = shapely.contains(box.polygon, boxes) & ~shapely.intersects(boxes[:, None], taken).any(1)
        is_free[marker_tree.query(boxes, "intersects")[0]] = False
        if not is_free.any():
            continue
        covered = np.bincount(busy_tree.query(boxes, "intersects")[0], minlength=len(boxes))
        near = np.bincount(marker_tree.query(boxes, "dwithin", POINT_GAP_MM)[0], minlength=len(boxes))
        best = np.lexsort((covered, near, ~is_free))[0]
        taken.append(boxes[best])
        x, y = places.at(-size[0] / 2, DESCENT * label.lettering.height - size[1] / 2)[best]
        angle = math.degrees(math.atan2(*places.directions[best][::-1]))
        spine = [places.at(side * (size[0] / 2 - PLATE_INSET * size[1]), 0)[best] for side in (-1, 1)]
        page.draw(strokes(np.array([spine])), Pen(WHITE, size[1], opacity=PLATE_OPACITY, is_round=True))
        page.marks.append(Writing(x, y, text, label.lettering, angle))


def _left_of(directions: np.ndarray) -> np.ndarray:
    return directions[..., ::-1] * (-1, 1)


def _beside_point(point: shapely.Point, size: np.ndarray) -> _Places:
    return _Places.level(point.coords[0] + POINT_GAP_MM * POINT_SIDES + np.sign(POINT_SIDES) * size / 2)


def _along_line(line: shapely.LineString, size: np.ndarray) -> _Places:
    """Above or below a stretch that is nearly straight, and never upside down. The name may overhang a short line."""
    width, height = size
    if line.length < width / 2:
        return _Places.level(np.empty((0, 2)))
    reach = min(width, line.length)
    distances = (LINE_SHARES * (line.length - reach))[:, None] + np.linspace(0, reach, 7)
    points = shapely.get_coordinates(shapely.line_interpolate_point(line, distances)).reshape(*distances.shape, 2)
    chords = points[:, -1] - points[:, 0]
    angles = (np.arctan2(chords[:, 1], chords[:, 0]) + np.pi / 2) % np.pi - np.pi / 2
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    middles = (points[:, 0] + points[:, -1]) / 2
    bends = ((points - middles[:, None]) * _left_of(directions)[:, None]).sum(-1)
    is_straight = np.tile(np.ptp(bends, axis=1) < MOST_BEND_MM, 2)
    gap = LINE_GAP_MM / 2 + height / 2
    offsets = np.concatenate([bends.max(1) + gap, bends.min(1) - gap])
    directions = np.tile(directions, (2, 1))
    middles = np.tile(middles, (2, 1)) + offsets[:, None] * _left_of(directions)
    return _Places(middles[is_straight], directions[is_straight])


def _inside_polygon(polygon: shapely.Geometry, size: np.ndarray) -> _Places:
    """Places that hold the whole name, from the middle outward. Failing those, the middle alone."""
    middle = shapely.get_coordinates(polygon.representative_point())
    left, bottom, right, top = polygon.bounds
    columns, rows = (np.linspace(*ends, AREA_LATTICE + 2)[1:-1] for ends in ((left, right), (bottom, top)))
    lattice = np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2)
    middles = np.vstack([middle, lattice[np.linalg.norm(lattice - middle, axis=1).argsort()]])
    shapely.prepare(polygon)
    fits = shapely.contains(polygon, _Places.level(middles).boxes(size))
    return _Places.level(middles[fits] if fits.any() else middle)
