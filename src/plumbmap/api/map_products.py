"""The files of `predict` and `flood`, in the order that keeps the cores busy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from plumbmap.errors import InputError
from plumbmap.inference.mapper import Mapper
from plumbmap.io.tables import write_table
from plumbmap.io.tile_store import TileStore
from plumbmap.products.areas import Zones
from plumbmap.products.layers import publishing
from plumbmap.products.measuring import measure
from plumbmap.products.outlines import write_lines, write_polygons
from plumbmap.report import palette
from plumbmap.report.sheets.content import (
    LIMITS,
    RADAR_LIMITS,
    WITH_NORMAL_WATER,
    WITHOUT_NORMAL_WATER,
    Sheet,
    image_outline,
    source_lines,
)
from plumbmap.runs.record import Record
from plumbmap.runs.summaries import MapSummary, Row

PRODUCTS = [
    "extent.gpkg",
    "areas.csv",
    "map.pdf",
    "map.png",
    "map_confidence.pdf",
    "map_confidence.png",
    "map.kmz",
    "extent.qml",
    "probability.qml",
    "confidence.qml",
    "report.html",
    "item.json",
]


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a run will write for one scene. Opening it refuses wrong zones and options before the long work."""

    mapper: Mapper
    zones: Zones
    water: bool
    """Whether the model maps water in radar."""

    @classmethod
    def open(cls, mapper: Mapper, inputs: Mapping[str, Any], *, water: bool) -> Outputs:
        """``inputs`` are the run's arguments by role."""
        settings = mapper.tile_model.settings
        acquisition_time(mapper)
        if settings.zone_sheets and inputs["zones"] is None:
            raise InputError("--zone-sheets needs --zones: the polygons to print a sheet for.")
        return cls(mapper, Zones.open(inputs["zones"], settings.zone_field, mapper.given), water)

    @property
    def names(self) -> list[str]:
        """The files that may be written."""
        settings = self.mapper.tile_model.settings
        names = [f"{name}.tif" for name in self.mapper.tile_model.bands]
        if settings.products:
            names += PRODUCTS
        if settings.trace:
            names.append("lines.gpkg")
        return names

    def write(self, store: TileStore, folder: Path, record: Callable[[], Record[MapSummary]]) -> dict[str, Any]:
        """Write them. Returns what they add to the summary. ``record`` gives the run's record as it stands."""
        areas = write_outputs(self.mapper, store, self.zones, folder, water=self.water, record=record)
        return {"areas": areas} if areas else {}


def acquisition_time(mapper: Mapper) -> datetime | None:
    """From ``--acquired``, else from the scene. A time without a zone is UTC."""
    text = mapper.tile_model.settings.acquired
    if text is None:
        return mapper.given.bands[0].time
    try:
        time = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"--acquired must be like 2024-05-31T17:20Z, not {text!r}.") from error
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def write_outputs(
    mapper: Mapper,
    store: TileStore,
    zones: Zones,
    folder: Path,
    *,
    water: bool,
    record: Callable[[], Record[MapSummary]],
) -> list[Row]:
    """Write the layers and whatever else the settings ask for. Returns the areas, if there are products.

    ``water`` says that the model maps water in radar. ``record`` gives the run's record as it stands.
    """
    settings = mapper.tile_model.settings
    classes = mapper.tile_model.model.description.classes
    colours = {"extent": palette.colour_table(palette.EXTENT)}
    meanwhile = [partial(_write_styled_polygons, store, folder / "extent.gpkg")] if settings.products else []
    with publishing(store, classes, colours, folder, meanwhile) as finish_layers:
        if settings.trace:
            write_lines(store, folder / "lines.gpkg")
        if not settings.products:
            return []
        # Only a run with products pays the second that Matplotlib, Jinja and PySTAC take to load.
        from plumbmap.report import mapping, stac, styles
        from plumbmap.report.sheets import kmz, printing, zone_sheets

        sheet = _sheet(mapper, store, zones, water)
        write_table(folder / "areas.csv", sheet.areas)
        fonts = printing.fonts_for(sheet, record()["warnings"])
        printing.print_maps(sheet, record()["warnings"], fonts, folder)
        kmz.write_kmz(sheet, store, record()["warnings"], folder / "map.kmz")
        if settings.zone_sheets:
            zone_sheets.print_zone_sheets(sheet, store, record()["warnings"], fonts, folder)
        styles.raster_styles(folder)
        mapping.write_map_report(folder, record(), sheet, store)
        finish_layers()
        stac.write_item(folder, Path(mapper.given.sources[0].label).stem, sheet.title, mapper.grid, sheet.acquired)
        return sheet.areas


def _write_styled_polygons(store: TileStore, path: Path) -> None:
    from plumbmap.report import styles

    write_polygons(store, path)
    styles.embed(path, styles.extent_styles())


def _sheet(mapper: Mapper, store: TileStore, zones: Zones, water: bool) -> Sheet:
    description = mapper.tile_model.model.description
    areas, overview = measure(store, zones, mapper.tile_model.calibration.area_error)
    subject = ", ".join(description.classes).capitalize()
    counted = ""
    if water:  # which is called flood only once normal water has been taken out of it
        is_flood = bool(mapper.normal or mapper.earlier)
        subject = "Flood" if is_flood else "Water"
        counted = WITHOUT_NORMAL_WATER if is_flood else WITH_NORMAL_WATER
    return Sheet(
        title=mapper.tile_model.settings.title or f"{subject} extent",
        subject=subject,
        acquired=acquisition_time(mapper),
        areas=areas,
        sources=source_lines(mapper.given, mapper.earlier, mapper.dem, description.credit),
        limits=RADAR_LIMITS if water else LIMITS,
        overview=overview,
        zones=zones,
        counted=counted,
        normal_supplied=bool(mapper.normal or mapper.earlier) if water else None,
        image_outline=image_outline(mapper.given),
    )
