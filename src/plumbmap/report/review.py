"""The report of ``refine``: before and after over the imagery, and where to look first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from plumbmap.geometry.shapes import simple_parts
from plumbmap.grid import Window
from plumbmap.refinement.outcome import Outcome
from plumbmap.report import palette
from plumbmap.report.charts import chart
from plumbmap.report.html import Section, write_page
from plumbmap.report.pictures import painter
from plumbmap.report.render import data_url

PICTURE_PX, MOST_PICTURES, MOST_FEATURES = 512, 64, 50_000


def write_review(path: Path, run: Mapping[str, Any], outcome: Outcome) -> None:
    summary, unit = run["summary"], outcome.plan.scene.grid.unit
    cards = {
        "features": summary["features"],
        f"whole-layer shift, {unit}": float(np.hypot(*summary["layer_shift"])),
        f"mean local correction, {unit}": summary["local_shift"],
        f"median half-width of the 95% band, {unit}": summary["band_half_width"],
        "features without evidence": summary["status"].get("no evidence", 0),
    }
    rounds = summary["rounds"]
    charts = [
        chart("Position, pixels", "round", rounds, "round", {"movement_px": "movement", "sigma_px": "sigma"}),
        chart("Learning", "round", rounds, "round", {"loss": "loss", "support": "evidence"}),
    ]
    network = summary["network"]
    checks = [
        {"check": name.replace("_", " "), "before": before, "after": network["after"][name]}
        for name, before in network["before"].items()
    ]
    checks += [{"check": name.replace("_", " "), "before": None, "after": n} for name, n in network["changes"].items()]
    sections = [
        Section("Status", rows=[summary["status"]]),
        Section("Rounds", charts=charts),
        Section("Network check", rows=checks),
    ]
    write_page(path, f"Labels refined on {outcome.plan.scene.label}", run, cards, sections, _view(outcome))


def _view(outcome: Outcome) -> dict[str, Any]:
    scene, paths = outcome.plan.scene, outcome.plan.layout.paths
    places = outcome.review(100)
    stations = outcome.positions[outcome.plan.layout.visible]
    area = Window.around(stations).grown(96).overlap(scene.grid.window)
    windows = _windows(np.concatenate([np.array([(p["x"], p["y"]) for p in places]).reshape(-1, 2), stations]), area)
    paint = painter(scene, max(windows, key=lambda w: w.height * w.width) if windows else area)
    shown = np.isin(np.arange(len(outcome.status)), outcome.by_need[:MOST_FEATURES]) & (
        outcome.status != "outside image"
    )
    before, after = (paths.parts(xy)[shown[paths.part_row]] for xy in (paths.xy, outcome.estimate.xy))
    return {
        "box": area.box.bounds,
        "colours": {"before": palette.BEFORE, "after": palette.AFTER},
        "pictures": [{"url": data_url(paint(window)), "box": window.box.bounds} for window in windows],
        "places": places,
        "before": _encoded(before),
        "after": _encoded(after),
        "band": _encoded(outcome.band_pixels[shown]),
    }


def _windows(points: np.ndarray, area: Window) -> Sequence[Window]:
    """All of a small area; of a large one, the squares that hold the first of ``points``."""
    squares = np.floor((points - (area.col, area.row)) / PICTURE_PX).astype(int)
    chosen = dict.fromkeys(map(tuple, squares[np.sort(np.unique(squares, axis=0, return_index=True)[1])].tolist()))
    across, down = -(-area.width // PICTURE_PX), -(-area.height // PICTURE_PX)
    if across * down <= MOST_PICTURES:
        chosen = dict.fromkeys(np.ndindex(across, down))
    corners = [(area.row + row * PICTURE_PX, area.col + col * PICTURE_PX) for col, row in list(chosen)[:MOST_PICTURES]]
    windows = (Window(*corner, PICTURE_PX + 1, PICTURE_PX + 1).overlap(area) for corner in corners)
    return [window for window in windows if 0 not in window.shape]


def _encoded(shapes: np.ndarray) -> list[list[list[int]]]:
    parts, _ = simple_parts(shapely.orient_polygons(shapely.simplify(shapes, 0.15, preserve_topology=False)))
    rings, owner = shapely.get_rings(parts, return_index=True)
    lines = np.flatnonzero(shapely.get_dimensions(parts) == 1)
    encoded: dict[int, list[list[int]]] = {}
    for part, path in zip([*owner, *lines], [*rings, *parts[lines]]):
        tenths = np.round(10 * shapely.get_coordinates(path)).astype(int)
        encoded.setdefault(part, []).append(np.diff(tenths, axis=0, prepend=0).ravel().tolist())
    return list(encoded.values())
