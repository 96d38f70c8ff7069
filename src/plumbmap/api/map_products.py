"""What a predicted scene is turned into for people: polygons, areas, printed maps, a report and a STAC item."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.codes import LIKELY, POSSIBLE, SURE
from plumbmap.errors import InputError
from plumbmap.geometry.tracing import outlines
from plumbmap.grid import Grid, apply
from plumbmap.inference.mapper import Mapper
from plumbmap.io.tables import write_table
from plumbmap.io.tile_store import TileStore
from plumbmap.io.vectors import write_layer
from plumbmap.products import areas
from plumbmap.products.overview import Overview
from plumbmap.progress import bar
from plumbmap.report import pages, palette, stac, styles
from plumbmap.report.sheet import Sheet, print_maps
from plumbmap.scenes import radar

RADAR_LIMITS = (
    "Automatic result, not checked on the ground. Radar misses water in towns, under vegetation and when wind "
    "roughens it, and can mistake sand, tarmac, wet snow and hill shadow for water."
)
EXTENTS = {"minimum": SURE, "best": LIKELY, "maximum": POSSIBLE}


def acquisition_time(mapper: Mapper) -> datetime | None:
    if (text := mapper.tile_model.settings.acquired) is None:
        return radar.acquired(mapper.given.sources)
    try:
        time = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"--acquired must be like 2024-05-31T17:20Z, not {text!r}.") from error
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def on_map(pixels: np.ndarray, grid: Grid, **columns: Any) -> gpd.GeoDataFrame:
    return gpd.GeoDataFrame(
        columns, geometry=shapely.transform(pixels, lambda xy: apply(grid.transform, xy)), crs=grid.crs
    )


def write_polygons(store: TileStore, path: Path) -> None:
    grid = store.grid
    for name, low in EXTENTS.items():
        extents = ((window, store.read("extent", window)[0]) for window in store.windows)
        for number, polygons in enumerate(outlines((w, (extent >= low) & (extent <= SURE)) for w, extent in extents)):
            middles = shapely.bounds(polygons).reshape(-1, 2, 2).mean(1)
            area = {"area_m2" if grid.crs else "area_px": shapely.area(polygons) * grid.pixel_area(middles)}
            write_layer(on_map(polygons, grid, **area), path, name, append=number > 0, kind="Polygon")
    symbols = {name: styles.symbol("fill", palette.EXTENT[low], 210, 0) for name, low in EXTENTS.items()}
    styles.embed(path, {name: styles.vector_style({"": symbol}) for name, symbol in symbols.items()})


def survey(mapper: Mapper, store: TileStore, zones: areas.Zones) -> tuple[list[dict[str, Any]], Overview]:
    """The areas, and the picture for the maps."""
    grid = store.grid
    totals, overview = np.zeros((len(zones.names) + 1, areas.CODES * areas.PERCENTS)), Overview.blank(grid)
    with bar("Measuring", len(store.windows)) as advance:
        for window in store.windows:
            backdrop, extent, confidence = (store.read(n, window)[0] for n in ("backdrop", "extent", "confidence"))
            overview.paste(window, backdrop, extent, confidence)
            percent = store.read("probability", window).sum(0, dtype=np.int16)
            for zone, found in areas.tally(extent, percent, grid, window, zones).items():
                totals[zone] += found
            advance()
    return areas.table(totals, grid, zones, mapper.tile_model.calibration.area_error), overview


def write_products(
    mapper: Mapper, store: TileStore, zones: areas.Zones, folder: Path, water: bool,
    record: Callable[[], Mapping[str, Any]], wait_for_layers: Callable[[], object],
) -> list[dict[str, Any]]:  # fmt: skip
    """Returns the areas. Water is called flood only once normal water has been taken out of it."""
    scene, description, settings = mapper.given, mapper.tile_model.model.description, mapper.tile_model.settings
    rows, overview = survey(mapper, store, zones)
    write_table(folder / "areas.csv", rows)
    subject = ("Flood" if mapper.normal else "Water") if water else ", ".join(description.classes).capitalize()
    acquired, run = acquisition_time(mapper), record()
    bands = "+".join(scene.names).upper()
    sheet = Sheet(
        title=settings.title or f"{subject} extent",
        subject=subject,
        acquired=f"Situation as of {acquired:%Y-%m-%d %H:%M} UTC" if acquired else "Acquisition time unknown",
        areas=rows,
        sources=[
            f"Image: {scene.label} ({bands}, {scene.grid.pixel_size:.3g} {scene.grid.unit}).",
            *filter(None, [description.credit]),
        ],
        cautions=[*run["warnings"], RADAR_LIMITS if water else "Automatic result, not checked on the ground."],
        overview=overview,
        zones=zones,
    )
    print_maps(sheet, folder)
    styles.raster_styles(folder)
    pages.mapping(folder, run, sheet)
    wait_for_layers()
    stac.write_item(folder, Path(scene.sources[0].label).stem, sheet.title, scene.grid, acquired)
    return rows
