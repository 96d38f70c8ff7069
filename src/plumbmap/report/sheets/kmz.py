"""The map for phones.

Google Earth shows pictures laid on the ground, but navigation apps take only points and lines. So the extents are
there twice: as pictures, and as outlines.
"""

import io
import math
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import shapely
from affine import Affine
from PIL import Image, ImageDraw

from plumbmap import formatting
from plumbmap.codes import EXCLUDED, LIKELY, POSSIBLE, SURE
from plumbmap.geometry.tracing import outlines
from plumbmap.grid import Grid, reproject
from plumbmap.io.tile_store import TileStore
from plumbmap.products.exposure.layers import STATES, AssetLayer, Stretches
from plumbmap.report import palette
from plumbmap.report.sheets import kml
from plumbmap.report.sheets.content import COLUMNS, Sheet
from plumbmap.report.sheets.draping import DEGREES, drapes

MOST_PIXELS = 9_000_000
"""A larger scene is thinned as for the printed maps, or a phone could not hold it."""
MOST_FEATURES = 4000
MOST_OUTLINES = 150
"""Of each kind."""
MOST_VERTICES = 30_000
"""Of each kind of outline, and of each layer."""
SMALLEST_OUTLINE_CELLS = 8
OUTLINE_TOLERANCE_CELLS = 0.75
"""Just enough to straighten the steps of pixels."""
LINE_TOLERANCE_PX = 0.2
STYLES = {
    "best": (palette.EXTENT[SURE], 3),
    "maximum": (palette.EXTENT[POSSIBLE], 2),
    "unobserved": (palette.EXTENT[EXCLUDED], 2),
    "edge": (palette.BOUNDARY, 3),
    "affected": (palette.AFFECTED, 6),
    "maybe": (palette.MAYBE_AFFECTED, 4),
}
"""Colours, and widths in pixels of the screen."""
KEY = (
    "Dark blue: near certain. Blue: likely. Pale blue: possible. Green: normal water. Grey: not observed. "
    "Red lines and dots are in the best estimate, and amber ones in the maximum only."
)
PIN_PX = 32


def write_kmz(sheet: Sheet, store: TileStore, warnings: Sequence[str], path: Path) -> None:
    """The extents, the affected features and what the printed map says. Nothing for a scene that is not on Earth."""
    if not sheet.grid.on_earth:
        return
    window = sheet.grid.covering(sheet.overview.grid)
    extent = sheet.overview.extent
    cells = Grid(sheet.grid.crs, sheet.overview.grid.transform @ Affine.scale(sheet.overview.step), extent.shape)
    if sheet.overview.step > 1 and math.prod(window.shape) <= MOST_PIXELS:
        extent = store.read("extent", window)[0]
        cells = sheet.overview.grid

    affected = _first_affected(sheet.layers, window.box)
    cautions = list(warnings)
    if any(len(places) < total for _, places, total in affected):
        cautions.append("Only the first of the affected features are marked. An unmarked one may be affected too.")

    root = Element("kml", xmlns=kml.NAMESPACE)
    summary = kml.description(_summary(sheet, cautions, cells))
    document = kml.add(root, "Document", name=sheet.heading, description=summary, styleUrl="#edge")
    for name, style in STYLES.items():
        kml.add_style(document, name, *style)
    pictures = {kml.PIN: _pin()}
    folder = kml.add(document, "Folder", name=f"{sheet.subject} extent")
    for number, drape in enumerate(drapes(extent, cells), 1):
        pictures[f"extent_{number}.png"] = drape.image
        kml.add_overlay(folder, f"Part {number}", f"extent_{number}.png", drape.bounds)
    _add_outlines(document, "Edge of the best estimate", "best", (extent >= LIKELY) & (extent <= SURE), cells)
    _add_outlines(document, "Edge of the maximum extent", "maximum", (extent >= POSSIBLE) & (extent <= SURE), cells)
    _add_outlines(document, "Edge of ground not observed", "unobserved", extent >= EXCLUDED, cells)
    edge = reproject(cells.rim, cells.crs, DEGREES)
    kml.add_placemark(
        document, "Edge of the map", [sheet.situation, "Nothing is known beyond this line."], "edge", edge
    )
    for layer, places, total in affected:
        folder = _add_folder(document, f"Affected: {layer.name}", "first", len(places), total)
        _add_affected(folder, layer, places, sheet.grid)

    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", tostring(root, "utf-8", xml_declaration=True), compresslevel=3)
        for name, image in pictures.items():
            content = io.BytesIO()
            image.save(content, "png", bits=8, compress_level=3)
            archive.writestr(name, content.getvalue(), ZIP_STORED)


def _summary(sheet: Sheet, warnings: Sequence[str], cells: Grid) -> list[str]:
    rows = [f"{row.name}: {', '.join(map(' '.join, zip(COLUMNS, row.cells)))}." for row in sheet.headline]
    return [
        f"{sheet.situation}. {sheet.processing}.",
        *warnings,
        f"{sheet.scope}:",
        *rows,
        sheet.meaning,
        "Normal water: not supplied." if sheet.normal_supplied is False else "",
        f"{KEY} Pixels are {formatting.text(cells.pixel_size)} m wide.",
        sheet.limits,
        *sheet.sources,
    ]


def _pin() -> Image.Image:
    pin = Image.new("LA", (PIN_PX, PIN_PX))
    ImageDraw.Draw(pin).ellipse((1, 1, PIN_PX - 2, PIN_PX - 2), fill="white", outline="black", width=3)
    return pin


def _add_outlines(document: Element, name: str, style: str, mask: np.ndarray, cells: Grid) -> None:
    """The largest patches and islands."""
    if not mask.any():
        return
    rings = shapely.get_rings(np.concatenate(list(outlines([(cells.window, mask)]))))
    areas = shapely.area(shapely.polygons(rings))
    largest = np.argsort(-areas)[:MOST_OUTLINES]
    kept = _within_budget(rings[largest[areas[largest] >= SMALLEST_OUTLINE_CELLS]], OUTLINE_TOLERANCE_CELLS)
    folder = _add_folder(document, name, "largest", len(kept), len(rings))
    for ring in kept:
        kml.add_placemark(folder, name, [name], style, cells.from_pixels(shapely.get_coordinates(ring), DEGREES))


def _parts(layer: AssetLayer) -> AssetLayer | Stretches:
    """What is marked: the wet stretches of lines, and else the features."""
    return layer.stretches if layer.kind == "line" else layer


def _first_affected(layers: Sequence[AssetLayer], view: shapely.Polygon) -> list[tuple[AssetLayer, np.ndarray, int]]:
    """For each layer: which of its parts to mark, by rank, and how many are affected. The layers take turns."""
    found = []
    for layer in layers:
        parts = _parts(layer)
        ranked = np.flatnonzero(parts.ranks)
        in_view = ranked[shapely.intersects(view, parts.shapes[ranked])]
        if len(in_view):
            found.append((layer, in_view[np.argsort(parts.ranks[in_view], kind="stable")]))
    counts = [len(places) for _, places in found]
    turns = bisect_right(range(1, MOST_FEATURES + 1), MOST_FEATURES, key=lambda n: np.minimum(counts, n).sum())
    return [(layer, places[:turns], len(places)) for layer, places in found]


def _add_affected(folder: Element, layer: AssetLayer, places: np.ndarray, grid: Grid) -> None:
    """Lines, or a point on each feature. Nameless points stay so, or their labels would hide the map."""
    is_line = layer.kind == "line"
    parts = _parts(layer)
    shapes = parts.shapes[places] if is_line else shapely.point_on_surface(parts.shapes[places])
    labels = layer.labels[layer.stretches.features[places] if is_line else places]
    for place, shape, label in zip(places, _within_budget(shapes, LINE_TOLERANCE_PX), labels):
        state = parts.states[place]
        finding = f"{layer.name}, rank {parts.ranks[place]:,}: {STATES[state]}"
        if is_line:
            finding += f", {formatting.text(layer.stretches.lengths[place])} m"
        name = label or (finding if is_line else "")
        degrees = grid.from_pixels(shapely.get_coordinates(shape), DEGREES)
        kml.add_placemark(folder, name, [label, finding], "maybe" if state == POSSIBLE else "affected", degrees)


def _add_folder(document: Element, name: str, which: str, count: int, total: int) -> Element:
    """Its name says if it is incomplete."""
    return kml.add(document, "Folder", name=name if count == total else f"{name} (the {which} {count:,} of {total:,})")


def _within_budget(shapes: np.ndarray, tolerance: float) -> np.ndarray:
    """Simplified by the tolerance, or by as much more as brings them to MOST_VERTICES."""
    simple = shapely.simplify(shapes, tolerance)
    if shapely.get_num_coordinates(simple).sum() > MOST_VERTICES:
        return _within_budget(shapes, 2 * tolerance)
    return simple
