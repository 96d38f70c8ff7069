"""The user's roads, buildings and places on a map."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely

from plumbmap.geometry.shapes import expand
from plumbmap.grid import apply
from plumbmap.products.exposure.layers import AssetLayer
from plumbmap.report.palette import ASSET
from plumbmap.report.sheets import looks
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.inks import BLACK
from plumbmap.report.sheets.labels import Label
from plumbmap.report.sheets.looks import OTHER, Looks
from plumbmap.report.sheets.page import Page, path_of, stamped

MOST_MARKERS = 250
"""More points than this are dots, but for those that are named first."""
MOST_NAMES = 80
"""Of one layer, to try."""
NAME_SPACING_MM = 14
MARKER_SPACING_MM = 1.5
DOT_SPACINGS_MM = (0.6, 1.1, 1.1)
"""By grade. Dots never merge into a solid patch, which could pass for water."""
MOST_DOTS = 3000
CROWDED_DOT_SPACINGS_MM = (0.3, 1.8, 1.8)
SMALLEST_FOOTPRINT_MM = 0.8
LARGEST_FOOTPRINT_MM = 5
MOST_LINE_INK = 0.04
"""The share of the paper that a layer's lines may cover. Past it, all but the main roads become detail."""
MAIN_ROAD_WIDENING = (0.7, 2)
DETAIL_STEP_MM = 0.1
CROWD_SQUARE_MM = 4
"""Stretches crowd where more than one crosses a square of this side."""
FINEST_STRETCH = 0.3
"""As a share of the full width."""
MAIN_CLASSES = {"highway": ("secondary", "primary", "trunk", "motorway"), "place": ("village", "town", "city")}
"""Values of OpenStreetMap's keys, in rising importance."""
PLACE_NAME = Lettering(7, colour=BLACK)
AFFECTED_NAME = Lettering(7, is_bold=True, colour=BLACK)
LINE_NAME = Lettering(6, colour=ASSET)

Keys = dict[Looks, list[str]]
"""The names of the layers that have each set of looks."""


@dataclass
class Features:
    """Draws layers in a frame, and gathers what the legend and the labels need."""

    page: Page
    frame: Frame
    keys: Keys
    place_names: list[tuple[int, Label]] = field(default_factory=list)
    line_names: list[tuple[int, Label]] = field(default_factory=list)
    """Each with its place in its own layer's order."""
    markers: list[shapely.Geometry] = field(default_factory=list)
    busy: list[np.ndarray] = field(default_factory=lambda: [np.empty((0, 2))])
    """Points on what is affected, which labels should leave in view."""
    detail: list[np.ndarray] = field(default_factory=lambda: [np.empty((0, 2))])
    """Points on what is too dense to draw. They go into the picture, under the water."""

    def draw_lines(self, layer: AssetLayer, style: Looks) -> None:
        """All of each line, whether wet or dry."""
        rows = self._in_view(layer.shapes)
        lines = self._cut(layer.shapes[rows])
        lengths = shapely.length(lines)
        importance = _importance(layer.fields)[rows]
        (pen,) = style[OTHER].pens
        room_mm = MOST_LINE_INK * self.frame.box.width * self.frame.box.height / pen.width
        is_main = importance > 0
        if lengths.sum() > room_mm:
            self.detail.append(_along(lines[~is_main], DETAIL_STEP_MM))
        else:
            self.page.draw(path_of(lines[~is_main]), pen)
        widening = np.clip(room_mm / max(lengths.sum(), 1), *MAIN_ROAD_WIDENING)
        self.page.draw(path_of(lines[is_main]), pen._replace(width=widening * pen.width))
        self._list(layer, style, len(rows))
        traits = {"affected": looks.grades(layer.states[rows]), "importance": importance, "length": lengths}
        roads = pd.DataFrame(traits).groupby(layer.labels[rows])
        ranking = roads.agg({"importance": "max", "affected": "max", "length": "sum"}).drop("", errors="ignore")
        for place, name in enumerate(ranking.nlargest(MOST_NAMES, list(ranking)).index):
            pieces = shapely.get_parts(lines[roads.indices[name]])
            joined = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(pieces)))
            if len(joined):
                self.line_names.append((place, Label(name, LINE_NAME, joined[shapely.length(joined).argmax()])))

    def draw_stretches(self, layer: AssetLayer, style: Looks) -> None:
        """The wet parts of lines: finer where they crowd, but main roads less so. Even the shortest is a dot."""
        stretches = layer.stretches
        rows = self._in_view(stretches.shapes)
        lines = self._cut(stretches.shapes[rows])
        grades = looks.grades(stretches.states[rows])
        is_main = _importance(layer.fields)[stretches.features[rows]] > 0
        points = _along(lines, CROWD_SQUARE_MM / 4)
        lone_mm = len(_thinned(points, CROWD_SQUARE_MM)) * CROWD_SQUARE_MM
        fineness = np.clip(lone_mm / max(shapely.length(lines).sum(), 1), FINEST_STRETCH, 1)
        for chosen, share in ((~is_main, fineness), (is_main, math.sqrt(fineness))):
            for grade in range(looks.IN_MAXIMUM, len(style)):
                path = path_of(lines[chosen & (grades == grade)])
                path.should_simplify = False
                pens = [pen._replace(width=share * pen.width) for pen in style[grade].pens]
                self.page.draw(path, *pens, clip=self.frame.box)
        self.busy.append(points)

    def draw_polygons(self, layer: AssetLayer) -> None:
        """As dots, footprints or outlines, by their size on the page."""
        rows = self._in_view(layer.shapes)
        corners = apply(self.frame.to_page, shapely.bounds(layer.shapes[rows]).reshape(-1, 2, 2))
        middles = corners.mean(1)
        sizes = np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1)
        grades = looks.grades(layer.states[rows])
        size_class = np.digitize(sizes, (SMALLEST_FOOTPRINT_MM, LARGEST_FOOTPRINT_MM))
        self._draw_dots(middles[size_class == 0], grades[size_class == 0])
        styles = (looks.DOTS, looks.FOOTPRINTS, looks.PLOTS)
        for grade in looks.GRADES:
            for number in (2, 1):
                shapes = self.frame.placed(layer.shapes[rows[(size_class == number) & (grades == grade)]])
                self.page.draw(path_of(shapes), *styles[number][grade].pens, clip=self.frame.box)
        self._list(layer, styles[np.bincount(size_class, minlength=1).argmax()], len(rows))
        for place, i in enumerate(self._first_named(layer, rows, middles)):
            is_large = styles[size_class[i]] is looks.PLOTS
            shape = self._cut(layer.shapes[rows[[i]]])[0] if is_large else shapely.Point(middles[i])
            self._name(place, layer.labels[rows[i]], grades[i], shape)

    def draw_points(self, layer: AssetLayer, style: Looks) -> None:
        """As markers, or as dots if there are very many."""
        xy, rows = shapely.get_coordinates(layer.shapes, return_index=True)
        places = apply(self.frame.to_page, xy)
        inside = self.frame.holds(places)
        places = places[inside]
        rows = rows[inside]
        grades = looks.grades(layer.states[rows])
        named = self._first_named(layer, rows, places)
        marked = np.arange(len(rows))
        if len(rows) > MOST_MARKERS:
            self._draw_dots(places, grades)
            self._list(layer, looks.DOTS, len(rows))
            marked = named
        self._list(layer, style, len(marked))
        for grade, look in enumerate(style):
            of_grade = places[marked[grades[marked] == grade]]
            path = stamped(of_grade[_thinned(of_grade, MARKER_SPACING_MM)], look.outline)
            self.page.draw(path, *look.pens, clip=self.frame.box)
        self.markers.extend(shapely.buffer(shapely.points(places[marked]), looks.MARKER_RADIUS_MM, quad_segs=2))
        for place, i in enumerate(named):
            self._name(place, layer.labels[rows[i]], grades[i], shapely.Point(places[i]))

    def _in_view(self, shapes: np.ndarray) -> np.ndarray:
        """The rows whose bounds reach into the view's."""
        left, top, right, bottom = self.frame.view.bounds
        bounds = shapely.bounds(shapes)
        return np.flatnonzero((bounds[:, :2] <= (right, bottom)).all(1) & (bounds[:, 2:] >= (left, top)).all(1))

    def _cut(self, shapes: np.ndarray) -> np.ndarray:
        placed = self.frame.placed(shapes)
        leaves = ~self.frame.holds(shapely.bounds(placed).reshape(-1, 2, 2)).all(1)
        placed[leaves] = shapely.clip_by_rect(placed[leaves], *self.frame.box.polygon.bounds)
        return placed

    def _draw_dots(self, places: np.ndarray, grades: np.ndarray) -> None:
        """Very many are drawn farther apart if they are affected, and else become detail."""
        for grade, look in enumerate(looks.DOTS):
            of_grade = places[grades == grade]
            is_crowded = len(of_grade) > MOST_DOTS
            spacing = (CROWDED_DOT_SPACINGS_MM if is_crowded else DOT_SPACINGS_MM)[grade]
            kept = of_grade[_thinned(of_grade, spacing)]
            if is_crowded and grade == OTHER:
                self.detail.append(kept)
            else:
                self.page.draw(stamped(kept, look.outline), *look.pens, clip=self.frame.box)
            if grade != OTHER:
                self.busy.append(kept)

    def _first_named(self, layer: AssetLayer, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Which of the rows to name, in order: the important, then the affected. Many names are spread over the map."""
        order = np.lexsort((-looks.grades(layer.states[rows]), -_importance(layer.fields)[rows]))
        named = order[(layer.labels[rows[order]] != "") & self.frame.holds(places[order])]
        if len(named) > MOST_NAMES:
            named = named[_thinned(places[named], NAME_SPACING_MM)]
        return named[:MOST_NAMES]

    def _name(self, place: int, text: str, grade: int, shape: shapely.Geometry) -> None:
        if not shape.is_empty:
            self.place_names.append((place, Label(text, PLACE_NAME if grade == OTHER else AFFECTED_NAME, shape)))

    def _list(self, layer: AssetLayer, style: Looks, count: int) -> None:
        if count:
            names = self.keys.setdefault(style if layer.counted else style[:1], [])
            if layer.name not in names:
                names.append(layer.name)


def _along(lines: np.ndarray, step: float) -> np.ndarray:
    """Points on the lines, at most ``step`` apart."""
    path = path_of(lines)
    xy = np.asarray(path.vertices)
    ends = np.flatnonzero(np.asarray(path.codes) == path.LINETO)
    spans = xy[ends - 1] - xy[ends]
    counts = np.ceil(np.hypot(*spans.T) / step).astype(int)
    segment, place = expand(counts)
    return xy[ends[segment]] + spans[segment] * (place / counts[segment])[:, None]


def _thinned(places: np.ndarray, spacing: float) -> np.ndarray:
    """The first of the places in each square of that side, in their order."""
    column, row = (places // spacing).T
    return np.flatnonzero(~pd.Index(column + 1j * row).duplicated())


def _importance(fields: pd.DataFrame) -> np.ndarray:
    """From 0: by the class of a road or a settlement, and within a class by population."""
    importance = np.zeros(len(fields))
    for name, column in fields.items():
        key = str(name).lower()
        if key in MAIN_CLASSES:
            importance += pd.Index(MAIN_CLASSES[key]).get_indexer(column.astype(str)) + 1
        elif key == "population":
            importance += pd.to_numeric(column.astype(str), errors="coerce").rank(pct=True).fillna(0).to_numpy()
    return importance
