"""The report of ``flood``, and of ``predict`` with products: the headline figures, and a map that zooms."""

import json
from pathlib import Path
from typing import Any

from plumbmap.codes import DRY, EXCLUDED, LIKELY, NORMAL, POSSIBLE, SURE
from plumbmap.io.tile_store import TileStore
from plumbmap.products.exposure.layers import STATES
from plumbmap.report import overlays, palette, tiles, viewer
from plumbmap.report.html import Section, write_page
from plumbmap.report.render import deflated, encoded_url
from plumbmap.report.sheets import inks
from plumbmap.report.sheets.content import Sheet
from plumbmap.runs.record import Record
from plumbmap.runs.summaries import MapSummary

NOT_SUPPLIED = "not supplied"
CLASS_COLOURS = {code: palette.EXTENT[code] for code in (POSSIBLE, LIKELY, SURE)} | {NORMAL: inks.NORMAL_WATER}
CONFIDENT_WET = [palette.EXTENT[code] for code in (POSSIBLE, LIKELY, SURE)]
DOUBTFUL_DRY = (inks.MUCH_DOUBT, inks.SOME_DOUBT, None)
"""By level of confidence. The image shows where dry ground is sure."""
FEATURE_COLOURS = {
    SURE: palette.AFFECTED,
    LIKELY: palette.AFFECTED,
    POSSIBLE: palette.MAYBE_AFFECTED,
    EXCLUDED: inks.WHITE,
    DRY: palette.ASSET,
}


def write_map_report(folder: Path, run: Record[MapSummary], sheet: Sheet, store: TileStore) -> None:
    """Write ``report.html``. ``folder`` must hold ``map.png`` already, which is for readers that run no script."""
    meaning = (
        f"{sheet.meaning} On the model's held-out ground the maximum extent held "
        f"{run['settings']['certainty']:.0%} of the true class, "
        "and 95% of the minimum extent was the true class. A single scene can do worse."
    )
    if share := run["summary"]["unfamiliar_share"]:
        meaning += f" {share:.0%} of this scene looks unlike the training data."
    sections = [
        Section("Areas", meaning, _area_rows(sheet)),
        Section("Exposure", rows=sheet.exposure),
        Section("Sources", " ".join(sheet.sources)),
    ]
    still = encoded_url((folder / "map.png").read_bytes(), "image/png")
    view = {"sheet": sheet, "headline": _headline(sheet), "still": still, **_map(sheet, store)}
    write_page(folder / "report.html", sheet.title, run, {}, sections, "flood.html", **view)


def _area_rows(sheet: Sheet) -> list[dict[str, Any]]:
    normal = f"normal_water_{sheet.unit}"
    if sheet.normal_supplied is None:
        return [{name: value for name, value in row.items() if name != normal} for row in sheet.areas]
    return sheet.areas if sheet.normal_supplied else [row | {normal: NOT_SUPPLIED} for row in sheet.areas]


def _headline(sheet: Sheet) -> dict[str, Any]:
    """The totals, with the one range that a reader should quote."""
    total = {name.removesuffix(f"_{sheet.unit}"): value for name, value in _area_rows(sheet)[0].items()}
    is_calibrated = "low90" in total
    return total | {
        "range": "probably" if is_calibrated else "possibly",
        "low": total["low90" if is_calibrated else "minimum"],
        "high": total["high90" if is_calibrated else "maximum"],
    }


def _map(sheet: Sheet, store: TileStore) -> dict[str, Any]:
    """What the page's scripts read. The viewer's pixels are square with north up, which the scene's need not be."""
    grid = store.grid
    shown = grid.upright(min(grid.pixel_sides))
    onto = ~shown.transform @ grid.transform
    classes, wet_pixels = tiles.class_tiles(store, sheet.overview)
    order = tiles.close_up_order(wet_pixels, overlays.first_places(sheet.layers))
    features = deflated(json.dumps(overlays.overlays(sheet, onto), separators=(",", ":")).encode())
    spent = len(features) + sum(len(tile["bytes"]) for tile in [*classes["tiles"], classes["overview"]] if tile)
    backdrop = viewer.saved_grid(shown) | {
        "scene": {"onto": onto.to_shapely(), "shape": grid.shape, "pixel": grid.pixel_size},
        "classes": classes,
        "dates": tiles.image_tiles(store, sheet.overview, order, spent),
    }
    data = {
        "unit": grid.unit,
        "place": viewer.place(shown),
        "classes": _classes(sheet.subject.lower()),
        "states": {code: {"word": word, "colour": FEATURE_COLOURS[code]} for code, word in STATES.items()},
        "hasNormalWater": bool(sheet.normal_supplied),
        "noImage": f"rgb({tiles.NO_DATA_GREY}, {tiles.NO_DATA_GREY}, {tiles.NO_DATA_GREY})",
        "boundary": palette.BOUNDARY,
        "overlays": features,
    }
    return {"backdrop": backdrop, "data": data}


def _classes(subject: str) -> list[dict[str, Any]]:
    """For each value of `tiles.classes`: what it is called, and how it is drawn."""
    names = {
        DRY: f"No {subject} seen",
        POSSIBLE: f"Possible {subject}",
        LIKELY: f"Likely {subject}",
        SURE: f"Sure {subject}",
        NORMAL: "Normal water",
        EXCLUDED: "Excluded, or cannot be told",
        tiles.NO_DATA_CODE: "Not observed",
    }
    return [
        {
            "name": name,
            "colour": CLASS_COLOURS.get(code),
            "unseen": code >= EXCLUDED,
            "confidence": _confidence(subject, code, level) if code < NORMAL else None,
        }
        for code, name in names.items()
        for level in range(tiles.LEVELS)
    ]


def _confidence(subject: str, code: int, level: int) -> dict[str, str | None]:
    """A class in the layer of confidence, which is confidence in the best estimate. ``note`` follows its name."""
    low, high = tiles.CONFIDENCE_STEPS
    words = "confidence " + [f"below {low}%", f"{low} to {high - 1}%", f"{high}% or more"][level]
    if code >= LIKELY:
        return {"name": f"{subject.capitalize()}, {words}", "note": f", {words}", "colour": CONFIDENT_WET[level]}
    note = f", but taken as absent, with {words}" if code == POSSIBLE else f", {words}"
    return {"name": f"No {subject}, {words}", "note": note, "colour": DOUBTFUL_DRY[level]}
