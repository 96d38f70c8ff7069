"""The report of ``refine`` and ``review``: a page in which to look at every feature and decide on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from plumbmap.alignment.bands import Z95
from plumbmap.alignment.layout import VERTEX_SPACING_PX
from plumbmap.editing.corrected import SEEN_FROM, Corrected
from plumbmap.geometry.shapes import expand
from plumbmap.grid import Grid
from plumbmap.io.vectors import storable
from plumbmap.report import palette, viewer
from plumbmap.report.backdrop import Backdrop
from plumbmap.report.html import Section, write_page
from plumbmap.report.verdict import verdict
from plumbmap.runs.memory import release_freed_memory

PAGE = "report.html"
MOST_FEATURES = 50_000
ROWS_AT_ONCE = 4000
ROUND_COLUMNS = {
    "round": "round",
    "movement_px": "movement, px",
    "sigma_px": "sigma, px",
    "support": "evidence",
    "loss": "loss",
}


def write_review(path: Path, run: Mapping[str, Any], corrected: Corrected, backdrop: Backdrop) -> None:
    """Write the page. ``run`` is the record as it stands."""
    summary = run["summary"]
    unit = summary["unit"]
    cards = {
        "features": summary["features"],
        f"whole-layer shift, {unit}": round(float(np.hypot(*summary["layer_shift"])), 2),
        f"mean local correction, {unit}": round(summary["local_shift"], 2),
        f"median half-width of the 95% band, {unit}": summary["band_half_width"],
        "features without evidence": summary["status"].get("no evidence", 0),
    }
    network = summary["network"]
    checks = [
        {"check": name.replace("_", " "), "before": before, "after": network["after"][name]}
        for name, before in network["before"].items()
    ]
    checks += [{"check": name.replace("_", " "), "before": None, "after": n} for name, n in network["changes"].items()]
    rounds = [{title: each.get(name) for name, title in ROUND_COLUMNS.items()} for each in summary["rounds"]]
    sections = [
        Section("Status", rows=[summary["status"]]),
        Section("Network check", rows=checks),
        Section("Rounds", f"Seen with {summary.get('knowledge', 'the labels alone')}.", rounds),
    ]
    title = f"Labels {'reviewed' if run['command'] == 'review' else 'refined'} on {backdrop.label}"
    view = {"verdict": verdict(corrected), "data": _data(corrected, backdrop.grid), "backdrop": backdrop.saved()}
    write_page(path, title, run, cards, sections, "review.html", **view)


def _data(corrected: Corrected, grid: Grid) -> dict[str, Any]:
    """What the page's script reads. Its features come in the order of their rank."""
    rank = corrected.refined[corrected.summary["fields"]["review_rank"]].to_numpy(float, na_value=np.inf)
    rows = np.lexsort([corrected.ours("status") == "outside image", rank])[:MOST_FEATURES]
    return {
        "run": corrected.identity,
        "total": len(rank),
        "unit": corrected.summary["unit"],
        "usualBand": corrected.summary["band_half_width"] / grid.pixel_size,
        "place": viewer.place(grid),
        "colours": {"before": palette.BEFORE, "seen": palette.AFTER, "unseen": palette.UNSEEN, "band": palette.AFTER},
        "features": _features(corrected, rows, rank),
        "fields": _fields(corrected, rows),
        "shapes": _shapes(corrected, rows, grid),
    }


def _shapes(corrected: Corrected, rows: np.ndarray, grid: Grid) -> dict[str, dict[str, np.ndarray]]:
    """The outlines to draw, made for a few rows at a time. Their features are places in ``rows``."""
    plane = corrected.plane
    layers: dict[str, dict[str, np.ndarray]] = {}
    for places in np.array_split(np.arange(len(rows)), len(rows) // ROWS_AT_ONCE + 1):
        release_freed_memory()
        before, band = (plane.shapes(corrected.shapes(name, rows[places])) for name in ("original", "band"))
        stretches, owner, seen = _stretches(corrected, rows[places])
        drawn = {
            "band": (shapely.orient_polygons(band), places),
            "before": (before, places),
            "seen": (stretches[seen], places[owner[seen]]),
            "unseen": (stretches[~seen], places[owner[~seen]]),
        }
        for name, (shapes, owners) in drawn.items():
            placed = shapely.transform(shapes, lambda xy: plane.on_grid(xy, grid))
            _extend(layers.setdefault(name, {}), viewer.encoded(viewer.simplified(placed), owners))
    return layers


def _extend(layer: dict[str, np.ndarray], more: dict[str, list[int]]) -> None:
    """Add encoded paths. Their first step then counts from the layer's last vertex."""
    arrays = {key: np.array(values, np.int32) for key, values in more.items()}
    if layer and len(arrays["steps"]):
        arrays["steps"][:2] -= layer["steps"].reshape(-1, 2).sum(0, dtype=np.int32)
    for key, values in arrays.items():
        layer[key] = np.append(layer[key], values) if key in layer else values


def _features(corrected: Corrected, rows: np.ndarray, rank: np.ndarray) -> dict[str, list[Any]]:
    band = corrected.layers["band"]
    columns = {
        "number": np.arange(len(rank)) + 1,
        "rank": np.where(np.isfinite(rank), rank, 0).astype(int),
        "status": corrected.ours("status"),
        "reason": band["reason"].to_numpy() if "reason" in band else np.full(len(rank), ""),
        "shift": corrected.ours("shift_max").round(2),
        "band": (Z95 * corrected.ours("sigma")).round(2),
        "evidence": corrected.ours("evidence").astype(float).round(2),
        "decision": corrected.decisions,
        "polygon": (shapely.get_dimensions(corrected.shapes("refined")) == 2).astype(int),
    }
    return {name: pd.Series(values[rows]).fillna(0).tolist() for name, values in columns.items()}


def _fields(corrected: Corrected, rows: np.ndarray) -> list[tuple[str, list[str]]]:
    """The user's fields as text."""
    refined = corrected.refined
    ours = {*corrected.summary["fields"].values(), refined.geometry.name}
    fields = []
    for name, values in refined.iloc[rows].items():
        if name not in ours and pd.api.types.infer_dtype(values) != "bytes":
            texts = storable(values).astype("string").fillna("").str[: viewer.LONGEST_TEXT]
            if pd.api.types.is_float_dtype(values):
                texts = texts.str.removesuffix(".0")
            fields.append((str(name), texts.tolist()))
    return fields


def _stretches(corrected: Corrected, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The refined features cut where the evidence starts or stops: the lines, their places in ``rows``, and if seen."""
    plane = corrected.plane
    paths = plane.paths(corrected.shapes("refined", rows))
    on_image = paths.meeting(plane.outline, paths.segments)
    paths = paths.densified(on_image, VERTEX_SPACING_PX)
    row = rows[paths.row[paths.path]]
    evidence = corrected.at_stations("evidence", paths.xy, row, np.zeros(len(row)))
    seen = (evidence >= SEEN_FROM) | (corrected.ours("status") == "locked")[row]
    starts = np.flatnonzero(np.append(True, np.diff(seen) | (np.diff(paths.path) != 0)))
    last = paths.last[paths.path[starts]]
    stops = np.minimum(np.append(starts[1:], len(seen)), last)
    stretch, place = expand(np.maximum(stops - starts + 1, 2))
    lines = shapely.linestrings(paths.xy[np.minimum(starts[stretch] + place, last[stretch])], indices=stretch)
    return lines, paths.row[paths.path[starts]], seen[starts]
