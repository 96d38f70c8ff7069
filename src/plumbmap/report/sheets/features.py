"""The user's roads, buildings and places on a map."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
import shapely

from plumbmap.grid import apply
from plumbmap.products.exposure.layers import AssetLayer
from plumbmap.report.palette import ASSET, BOUNDARY
from plumbmap.report.sheets import looks
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.generalising import crowding, importance_of, points_along, thinned
from plumbmap.report.sheets.inks import BLACK
from plumbmap.report.sheets.labels import Label
from plumbmap.report.sheets.looks import OTHER, Looks
from plumbmap.report.sheets.page import Page, borders, joined, path_of, stamped

MOST_MARKERS = 250
"""More points than this are dots, but for those that are named first."""
MOST_NAMES = 80
"""Of one layer, to try."""
NAME_SPACING_MM = 14
SHORTEST_NAMED_MM = 8
MARKER_SPACING_MM = 1.5
DOT_SPACINGS_MM = (0.6, 1.1, 1.1)
"""By grade. Dots never merge into a solid patch, which could pass for water."""
MOST_DOTS = 3000
CROWDED_DOT_SPACINGS_MM = (0.3, 1.8, 1.8)
SMALLEST_FOOTPRINT_MM = 0.8
LARGEST_FOOTPRINT_MM = 5
MOST_LINE_INK = 0.07
"""The share of the paper that a layer's lines may cover. Past it, all but the main roads become detail."""
MAIN_ROAD_WIDENING = (0.7, 2)
DETAIL_STEP_MM = 0.1
CROWDINGS = (2, 4)
STRETCH_WIDTHS = (1, 0.6, 0.35)
"""Shares of the full width: below, between and above CROWDINGS."""
BUSY_STEP_MM = 2
PLACE_NAME = Lettering(7, colour=BLACK)
AFFECTED_NAME = Lettering(7, is_bold=True, colour=BLACK)
NAMES = (PLACE_NAME, AFFECTED_NAME, AFFECTED_NAME)
"""By grade."""
BOUNDARY_NAME = Lettering(7, colour=BOUNDARY)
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
        importance = importance_of(layer.fields)[rows]
        (pen,) = style[OTHER].pens
        room_mm = MOST_LINE_INK * self.frame.box.width * self.frame.box.height / pen.width
        is_main = importance > 0
        is_crowded = lengths.sum() > room_mm
        if not layer.counted:  # It has no wet stretches, and would be lost in dark water.
            self.page.draw(path_of(lines[is_main] if is_crowded else lines), looks.CASING)
        if is_crowded:
            self.detail.append(points_along(lines[~is_main], DETAIL_STEP_MM))
        else:
            self.page.draw(path_of(lines[~is_main]), pen)
        widening = np.clip(room_mm / max(lengths.sum(), 1), *MAIN_ROAD_WIDENING)
        self.page.draw(path_of(lines[is_main]), pen._replace(width=widening * pen.width))
        self._list(layer, style, len(rows))
        self.line_names.extend(enumerate(_line_labels(layer, rows, lines, importance)))

    def draw_stretches(self, layer: AssetLayer, style: Looks) -> None:
        """The wet parts of lines: finer where they crowd, but main roads less so. Even the shortest is a dot."""
        stretches = layer.stretches
        rows = self._in_view(stretches.shapes)
        lines = self._cut(stretches.shapes[rows])
        grades = looks.grades(stretches.states[rows])
        is_main = importance_of(layer.fields)[stretches.features[rows]] > 0
        fineness = np.maximum(np.digitize(crowding(lines), CROWDINGS) - is_main, 0)
        for number, share in reversed(list(enumerate(STRETCH_WIDTHS))):
            for grade in (looks.IN_MAXIMUM, looks.IN_BEST):
                path = joined(path_of(lines[(fineness == number) & (grades == grade)]))
                pens = [pen._replace(width=share * pen.width) for pen in style[grade].pens]
                self.page.draw(path, *pens, clip=self.frame.box)
        self.busy.append(points_along(lines, BUSY_STEP_MM))

    def draw_polygons(self, layer: AssetLayer) -> None:
        """As dots, footprints or outlines, by their size on the page."""
        rows = self._in_view(layer.shapes)
        corners = apply(self.frame.to_page, shapely.bounds(layer.shapes[rows]).reshape(-1, 2, 2))
        sizes = np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1)
        is_dot = sizes < SMALLEST_FOOTPRINT_MM
        is_large = sizes > LARGEST_FOOTPRINT_MM
        grades = looks.grades(layer.states[rows])
        middles = corners.mean(1)
        self._draw_dots(middles[is_dot], grades[is_dot])
        chosen = {looks.PLOTS: is_large, looks.FOOTPRINTS: ~is_dot & ~is_large}
        if not layer.counted:
            self.draw_boundaries(layer.shapes[rows[chosen.pop(looks.PLOTS)]], looks.BOUNDARIES, layer.name)
        for grade, (style, of_style) in product(looks.GRADES, chosen.items()):
            shapes = self.frame.placed(layer.shapes[rows[of_style & (grades == grade)]])
            self.page.draw(path_of(shapes), *style[grade].pens, clip=self.frame.box)
        counts = {style: int(where.sum()) for style, where in (chosen | {looks.DOTS: is_dot}).items()}
        self._list(layer, max(counts, key=counts.__getitem__), sum(counts.values()))
        middles[is_large] = np.clip(corners[is_large], *np.reshape(self.frame.box.polygon.bounds, (2, 2))).mean(1)
        self._name_polygons(layer, rows, middles, is_large)

    def draw_boundaries(self, polygons: np.ndarray, look: looks.Look, name: str) -> None:
        """Polygons are cut off somewhere beyond the scene, so their outlines end at its edge."""
        shown = self.frame.view.envelope & self.frame.grid.window.box
        outlines = shapely.clip_by_rect(shapely.boundary(polygons[self._in_view(polygons)]), *shown.bounds)
        if len(path := borders(self.frame.placed(outlines))):
            self.page.draw(path, *look.pens, clip=self.frame.box)
            self._add_key((look,), name)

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
            path = stamped(of_grade[thinned(of_grade, MARKER_SPACING_MM)], look.outline)
            self.page.draw(path, *look.pens, clip=self.frame.box)
        self.markers.extend(shapely.buffer(shapely.points(places[marked]), looks.MARKER_RADIUS_MM, quad_segs=2))
        for place, i in enumerate(named):
            self.place_names.append((place, Label(layer.labels[rows[i]], NAMES[grades[i]], shapely.Point(places[i]))))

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
            kept = of_grade[thinned(of_grade, spacing)]
            if is_crowded and grade == OTHER:
                self.detail.append(kept)
            else:
                self.page.draw(stamped(kept, look.outline), *look.pens, clip=self.frame.box)
            if grade != OTHER:
                self.busy.append(kept)

    def _first_named(self, layer: AssetLayer, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Which of the rows to name, in order: the important, then the affected. Many names are spread over the map."""
        order = np.lexsort((-looks.grades(layer.states[rows]), -importance_of(layer.fields)[rows]))
        named = order[(layer.labels[rows[order]] != "") & self.frame.holds(places[order])]
        if len(named) > MOST_NAMES:
            named = named[thinned(places[named], NAME_SPACING_MM)]
        return named[:MOST_NAMES]

    def _name_polygons(self, layer: AssetLayer, rows: np.ndarray, middles: np.ndarray, is_large: np.ndarray) -> None:
        """A large one inside its part of the view, and a small one beside its middle."""
        for place, i in enumerate(self._first_named(layer, rows, middles)):
            label = Label(layer.labels[rows[i]], NAMES[looks.grades(layer.states[rows[i]])], shapely.Point(middles[i]))
            if is_large[i]:
                shown = self.frame.placed(layer.shapes[rows[i]] & self.frame.view)
                if not shown.area:
                    continue
                label = Label(label.text, label.lettering if layer.counted else BOUNDARY_NAME, shown)
            self.place_names.append((place, label))

    def _list(self, layer: AssetLayer, style: Looks, count: int) -> None:
        if count:
            self._add_key(style if layer.counted else style[:1], layer.name)

    def _add_key(self, style: Looks, name: str) -> None:
        names = self.keys.setdefault(style, [])
        if name not in names:
            names.append(name)


def _line_labels(layer: AssetLayer, rows: np.ndarray, lines: np.ndarray, importance: np.ndarray) -> list[Label]:
    """Each name once, for its longest unbroken run: main roads first, then the affected, then the long."""
    traits = {"importance": importance, "grade": looks.grades(layer.states[rows]), "length": shapely.length(lines)}
    roads = pd.DataFrame(traits).groupby(layer.labels[rows])
    ranking = roads.agg({"importance": "max", "grade": "max", "length": "sum"}).drop("", errors="ignore")
    labels = []
    for name in ranking[ranking["length"] > SHORTEST_NAMED_MM].nlargest(MOST_NAMES, list(traits)).index:
        pieces = shapely.multilinestrings(shapely.get_parts(lines[roads.indices[name]]))
        runs = shapely.get_parts(shapely.line_merge(pieces))
        labels.append(Label(name, LINE_NAME, runs[shapely.length(runs).argmax()]))
    return labels
