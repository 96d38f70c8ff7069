"""The user's zones, assets and landmarks, as the flood page's script reads them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine

from plumbmap import formatting
from plumbmap.grid import apply
from plumbmap.products.exposure.layers import AssetLayer, Stretches
from plumbmap.report import viewer
from plumbmap.report.sheets.content import Sheet

MOST_VERTICES = 1_200_000
"""Of all layers together: about 3 MB, or 200,000 buildings."""
LEAST_COST_VERTICES = 5
"""A point costs a browser as much as a small building."""
FIRST_RANKS = 20
"""The places of each layer that get the sharpest image, however little water is around them."""


def overlays(sheet: Sheet, onto: Affine) -> dict[str, Any]:
    """``onto`` takes the scene's pixels to the viewer's."""
    layers = {}
    room = MOST_VERTICES
    sizes = [shapely.get_num_coordinates(layer.shapes).sum() for layer in sheet.layers]
    names = [layer.name for layer in sheet.layers]
    # Small layers first, so that what they leave of their shares goes to the large ones.
    for done, number in enumerate(np.argsort(sizes, kind="stable")):
        layer = sheet.layers[number]
        layers[number], used = _layer(layer, onto, room // (len(sheet.layers) - done))
        room -= used
        if names.count(layer.name) > 1:
            layers[number]["name"] += f" ({layer.kind}s)"
    area = None if sheet.area is None else _paths(viewer.simplified(np.array([sheet.area])), onto)
    return {"layers": [layers[number] for number in sorted(layers)], "zones": _zones(sheet, onto), "area": area}


def first_places(layers: Sequence[AssetLayer]) -> np.ndarray:
    """The vertices of what stands at the top of each layer's ranking."""
    ranked = [layer.stretches if layer.kind == "line" else layer for layer in layers]
    first = [shape for each in ranked for shape in each.shapes[(each.ranks > 0) & (each.ranks <= FIRST_RANKS)]]
    return shapely.get_coordinates(np.array(first, object))


def _layer(layer: AssetLayer, onto: Affine, room: int) -> tuple[dict[str, Any], int]:
    """As much of a layer as has ``room`` in vertices, the affected by rank first; and the room that it takes."""
    stretches = layer.stretches
    wet_shapes = viewer.simplified(stretches.shapes)
    wet, wet_cost = _fitting(wet_shapes, stretches.ranks, room // 2)
    shapes = viewer.simplified(layer.shapes)
    rows, cost = _fitting(shapes, layer.ranks, room - wet_cost)
    found = {
        "name": layer.name,
        "kind": layer.kind,
        "counted": layer.counted,
        "omitted": len(shapes) - len(rows) + len(wet_shapes) - len(wet),
        "features": _features(shapes[rows], layer.labels[rows], onto) | _columns(layer, rows),
        "stretches": _features(wet_shapes[wet], layer.labels[stretches.features[wet]], onto)
        | _columns(stretches, wet)
        | {"lengths": stretches.lengths[wet].round(1).tolist()},
    }
    return found, wet_cost + cost


def _columns(features: AssetLayer | Stretches, rows: np.ndarray) -> dict[str, list[Any]]:
    columns = {"states": features.states, "ranks": features.ranks, "zones": features.zones}
    return {name: values[rows].tolist() for name, values in columns.items()}


def _fitting(shapes: np.ndarray, ranks: np.ndarray, room: int) -> tuple[np.ndarray, int]:
    """The rows that fit, in their own order, which keeps neighbours together; and their vertices."""
    costs = np.maximum(shapely.get_num_coordinates(shapes), LEAST_COST_VERTICES)
    by_need = np.argsort(np.where(ranks > 0, ranks, np.inf), kind="stable")
    rows = np.sort(by_need[np.cumsum(costs[by_need]) <= room])
    return rows, int(costs[rows].sum())


def _zones(sheet: Sheet, onto: Affine) -> dict[str, Any]:
    rows = sheet.areas[1:]
    most = np.reshape([[row[f"{name}_{sheet.unit}"] for name in ("maximum", "best")] for row in rows], (-1, 2))
    ranks = np.argsort(np.lexsort(-most.T)) + 1
    zones = _features(viewer.simplified(sheet.zones.area.shapes), sheet.zones.names, onto)
    return zones | {"ranks": ranks.tolist(), "notes": [_zone_note(row, sheet) for row in rows]}


def _zone_note(row: dict[str, Any], sheet: Sheet) -> str:
    note = f"{sheet.subject} {formatting.text(row[f'best_{sheet.unit}'])} {sheet.unit_label}"
    if unobserved := row[f"unobserved_{sheet.unit}"]:
        note += f", not observed {formatting.text(unobserved)}"
    return note


def _features(shapes: np.ndarray, labels: Sequence[str] | np.ndarray, onto: Affine) -> dict[str, Any]:
    return {"paths": _paths(shapes, onto), "labels": [label[: viewer.LONGEST_TEXT] for label in labels]}


def _paths(shapes: np.ndarray, onto: Affine) -> dict[str, list[int]]:
    return viewer.encoded(shapes, np.arange(len(shapes)), partial(apply, onto))
