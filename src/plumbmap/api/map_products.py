"""The files of `predict` and `flood`, in the order that keeps the cores busy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from plumbmap.errors import InputError
from plumbmap.inference.blocks import DEFAULT_WORKERS, cores
from plumbmap.inference.mapper import Mapper
from plumbmap.io.tables import write_table
from plumbmap.io.tile_store import TileStore
from plumbmap.io.vectors import write_layer
from plumbmap.products.areas import Zones
from plumbmap.products.exposure.assets import Assets, Exposure
from plumbmap.products.exposure.ground import Ground
from plumbmap.products.layers import Meanwhile, Once, publishers
from plumbmap.products.measuring import measure
from plumbmap.products.outlines import write_lines, write_polygons
from plumbmap.products.overview import Overview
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
from plumbmap.settings import FloodSettings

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
EXPOSURE = ["exposure.csv", "exposure.gpkg"]


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a run will write for one scene. Opening it refuses wrong zones, assets and options before the long work."""

    mapper: Mapper
    zones: Zones
    assets: Assets | None
    water: bool
    """Whether the model maps water in radar."""

    @classmethod
    def open(cls, mapper: Mapper, inputs: Mapping[str, Any], *, water: bool) -> Outputs:
        """``inputs`` are the run's arguments by role."""
        settings = mapper.tile_model.settings
        acquisition_time(mapper)
        if settings.zone_sheets and inputs["zones"] is None:
            raise InputError("--zone-sheets needs --zones: the polygons to print a sheet for.")
        zones = Zones.open(inputs["zones"], settings.zone_field, mapper.given)
        assets = None
        if isinstance(settings, FloodSettings):
            ground = Ground(mapper.given, zones)
            counted = inputs["assets"] or []
            assets = Assets.open(counted, inputs["landmarks"] or [], ground, settings.asset_names, settings.label_field)
        return cls(mapper, zones, assets, water)

    @property
    def names(self) -> list[str]:
        """The files that may be written."""
        settings = self.mapper.tile_model.settings
        names = [f"{name}.tif" for name in self.mapper.tile_model.bands]
        if settings.products:
            names += PRODUCTS
        if self.assets and self.assets.counted:
            names += EXPOSURE
        if settings.zone_sheets:
            from plumbmap.report.sheets.zone_sheets import file_stem

            stems = [file_stem(self.zones.names, zone) for zone in range(len(self.zones.names))]
            names += [f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "png", "kmz")]
        if settings.trace:
            names.append("lines.gpkg")
        return names

    def write(self, store: TileStore, folder: Path, record: Callable[[], Record[MapSummary]]) -> dict[str, Any]:
        """Write them. Returns what they add to the summary. ``record`` gives the run's record as it stands."""
        settings = self.mapper.tile_model.settings
        classes = self.mapper.tile_model.model.description.classes
        colours = {"extent": palette.colour_table(palette.EXTENT)}
        area_error = self.mapper.tile_model.calibration.area_error
        measured = Once(partial(measure, store, self.mapper.given, self.zones, area_error))
        first_layer, *other_layers = publishers(store, classes, colours, folder)
        # With products this thread has work of its own, for which a core stays free.
        with Meanwhile(max(cores() - 1, 1) if settings.products else DEFAULT_WORKERS) as meanwhile:
            if settings.products:
                # Loading libraries and drawing hold Python's lock. The layers do not need it, so they run beside those.
                polygons = partial(_write_styled_polygons, store, folder / "extent.gpkg")
                meanwhile.start(first_layer, measured, *other_layers, polygons)
            else:
                meanwhile.start(first_layer, *other_layers)
            if settings.trace:
                write_lines(store, folder / "lines.gpkg")
            if not settings.products:
                return {}
            # Only a run with products pays the second that Matplotlib, Jinja and PySTAC take to load.
            from plumbmap.report import mapping, stac, styles
            from plumbmap.report.sheets import kmz, printing, zone_sheets

            overview = Overview.read(store, store.grid.window)
            exposure = self.assets.exposure(store) if self.assets else Exposure()
            _write_exposure(exposure, folder)
            sheet = self._sheet(measured(), overview, exposure)
            write_table(folder / "areas.csv", sheet.areas)
            fonts = printing.fonts_for(sheet, record()["warnings"])
            meanwhile.start(partial(kmz.write_kmz, sheet, store, record()["warnings"], folder / "map.kmz"))
            printing.print_maps(sheet, record()["warnings"], fonts, folder)
            if settings.zone_sheets:
                zone_sheets.print_zone_sheets(sheet, store, record()["warnings"], fonts, folder)
            styles.raster_styles(folder)
            mapping.write_map_report(folder, record(), sheet, store)
            meanwhile.finish()
            name = Path(self.mapper.given.sources[0].label).stem
            stac.write_item(folder, name, sheet.title, self.mapper.grid, sheet.acquired)
        return {"areas": sheet.areas, "exposure": exposure.rows} if exposure.rows else {"areas": sheet.areas}

    def _sheet(self, areas: list[Row], overview: Overview, exposure: Exposure) -> Sheet:
        mapper = self.mapper
        description = mapper.tile_model.model.description
        subject = ", ".join(description.classes).capitalize()
        counted = ""
        is_flood = None
        if self.water:  # which is called flood only once normal water has been taken out of it
            is_flood = bool(mapper.normal or mapper.earlier)
            subject = "Flood" if is_flood else "Water"
            counted = WITHOUT_NORMAL_WATER if is_flood else WITH_NORMAL_WATER
            areas = areas if is_flood else [_without_normal_water(row) for row in areas]
        return Sheet(
            title=mapper.tile_model.settings.title or f"{subject} extent",
            subject=subject,
            acquired=acquisition_time(mapper),
            areas=areas,
            sources=source_lines(mapper.given, mapper.earlier, mapper.dem, description.credit),
            limits=RADAR_LIMITS if self.water else LIMITS,
            overview=overview,
            zones=self.zones,
            counted=counted,
            normal_supplied=is_flood,
            area=mapper.given.area,
            image_outline=image_outline(mapper.given),
            exposure=exposure.rows,
            layers=exposure.layers,
        )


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


def _without_normal_water(row: Row) -> Row:
    """Where none was supplied its area is unknown, which 0 would hide."""
    return {name: None if name.startswith("normal_water") else value for name, value in row.items()}


def _write_styled_polygons(store: TileStore, path: Path) -> None:
    from plumbmap.report import styles

    write_polygons(store, path)
    styles.embed(path, styles.extent_styles())


def _write_exposure(exposure: Exposure, folder: Path) -> None:
    from plumbmap.report import styles

    if exposure.rows:
        write_table(folder / "exposure.csv", exposure.rows)
    if exposure.affected:
        path = folder / "exposure.gpkg"
        for name, affected in exposure.affected.items():
            write_layer(affected.frame, path, name, kind=affected.declared_type)
        styles.embed(
            path, {name: styles.affected_style(one.kind, one.state_field) for name, one in exposure.affected.items()}
        )
