"""What a predicted scene is turned into for people: polygons, areas, printed maps, a report and a STAC item."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window, apply
from plumbmap.inference import areas
from plumbmap.inference.blocks import run_blocks
from plumbmap.inference.mapper import Mapper
from plumbmap.inference.overview import Overview
from plumbmap.inference.polygons import EXTENTS, joined, on_seam, outlines
from plumbmap.inference.tile import SURE
from plumbmap.io import radar
from plumbmap.io.geotiff import TileStore
from plumbmap.io.tables import write_table
from plumbmap.io.vectors import write_layer
from plumbmap.progress import bar
from plumbmap.report import pages, palette, stac, styles
from plumbmap.report.sheet import Sheet, print_maps
from plumbmap.settings import ClusterSettings

RADAR_LIMITS = (
    "Automatic result, not checked on the ground. Radar misses water in towns, under vegetation and when wind "
    "roughens it, and can mistake sand, tarmac, wet snow and hill shadow for water."
)
BATCH_VERTICES = 500_000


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


class PolygonWriter:
    """Writes one extent in batches. Only pieces on a seam wait until the end, to be joined."""

    def __init__(self, path: Path, layer: str, grid: Grid) -> None:
        self.path, self.layer, self.grid, self.started = path, layer, grid, False
        self.ready: list[np.ndarray] = []
        self.seams: dict[Window, np.ndarray] = {}
        self.vertices = 0

    def add(self, polygons: np.ndarray, window: Window) -> None:
        seam = on_seam(polygons, window)
        self.seams[window] = polygons[seam]
        self.ready.append(polygons[~seam])
        self.vertices += shapely.get_num_coordinates(polygons[~seam]).sum()
        if self.vertices > BATCH_VERTICES:
            self._flush()

    def close(self) -> None:
        self.ready.append(joined(np.concatenate([self.seams.pop(window) for window in sorted(self.seams)])))
        self._flush()

    def _flush(self) -> None:
        polygons = np.concatenate(self.ready)
        middles = shapely.bounds(polygons).reshape(-1, 2, 2).mean(1)
        area = {"area_m2" if self.grid.crs else "area_px": shapely.area(polygons) * self.grid.pixel_area(middles)}
        if len(polygons) or not self.started:
            write_layer(on_map(polygons, self.grid, **area), self.path, self.layer, append=self.started, kind="Polygon")
        self.ready, self.vertices, self.started = [], 0, True


def survey(mapper: Mapper, store: TileStore, zones: areas.Zones, folder: Path) -> tuple[list[dict[str, Any]], Overview]:
    """One pass over the tiles writes extent.gpkg and areas.csv, and gathers the picture for the maps."""
    grid, path, lock = store.grid, folder / "extent.gpkg", threading.Lock()
    writers = {name: PolygonWriter(path, name, grid) for name in EXTENTS}
    totals, overview = np.zeros((len(zones.names) + 1, areas.CODES * areas.PERCENTS)), Overview.blank(grid)
    backdrop = mapper.given.bound(mapper.given.names[:1])

    def work(window: Window) -> tuple[dict[int, np.ndarray], dict[str, np.ndarray]]:
        extent = store.read("extent", window)[0]
        overview.paste(window, backdrop.read(window)[0], extent, store.read("confidence", window)[0])
        percent = store.read("probability", window).sum(0, dtype=np.int16)
        polygons = {name: outlines((extent >= low) & (extent <= SURE), window) for name, low in EXTENTS.items()}
        return areas.tally(extent, percent, grid, window, zones), polygons

    with bar("Outlining", len(store.windows)) as advance:

        def take(window: Window, found: tuple[dict[int, np.ndarray], dict[str, np.ndarray]]) -> None:
            with lock:
                totals[list(found[0])] += list(found[0].values())
                for name, polygons in found[1].items():
                    writers[name].add(polygons, window)
                advance()

        run_blocks(work, store.windows, take, ClusterSettings(workers=mapper.tile_model.settings.workers))
    for writer in writers.values():
        writer.close()
    symbols = {name: styles.symbol("fill", palette.EXTENT[low], 210, 0) for name, low in EXTENTS.items()}
    styles.embed(path, {name: styles.vector_style({"": symbol}) for name, symbol in symbols.items()})
    rows = areas.table(totals, grid, zones, mapper.tile_model.calibration.area_error)
    write_table(folder / "areas.csv", rows)
    return rows, overview


def write_products(
    mapper: Mapper, store: TileStore, zones: areas.Zones, folder: Path, water: bool,
    record: Callable[[], Mapping[str, Any]], wait_for_rasters: Callable[[], object],
) -> list[dict[str, Any]]:  # fmt: skip
    """Returns the areas. Water is called flood only once normal water has been taken out of it."""
    scene, description, settings = mapper.given, mapper.tile_model.model.description, mapper.tile_model.settings
    rows, overview = survey(mapper, store, zones, folder)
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
    wait_for_rasters()
    stac.write_item(folder, Path(scene.sources[0].label).stem, sheet.title, scene.grid, acquired)
    return rows
