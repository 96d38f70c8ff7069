"""A STAC item for a folder of results."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pystac
import shapely

from plumbmap.grid import Grid

MEDIA = {
    ".tif": (pystac.MediaType.COG, "data"),
    ".gpkg": (pystac.MediaType.GEOPACKAGE, "data"),
    ".pdf": (pystac.MediaType.PDF, "graphic"),
    ".png": (pystac.MediaType.PNG, "overview"),
    ".html": (pystac.MediaType.HTML, "metadata"),
    ".kmz": ("application/vnd.google-earth.kmz", "graphic"),
    ".csv": ("text/csv", "data"),
}


def write_item(folder: Path, name: str, title: str, grid: Grid, acquired: datetime | None) -> None:
    """Write ``item.json``, with the files that ``folder`` holds by now as its assets."""
    geometry, bbox = _footprint(grid) if grid.on_earth else (None, None)
    properties = {"title": title}
    if not acquired:
        properties["description"] = "Acquisition time unknown; datetime is that of processing."
    item = pystac.Item(name, geometry, bbox, acquired or datetime.now(UTC), properties)
    for path in sorted(folder.iterdir()):
        if path.suffix in MEDIA:
            media, role = MEDIA[path.suffix]
            item.add_asset(path.name, pystac.Asset(f"./{path.name}", media_type=media, roles=[role]))
    (folder / "item.json").write_text(json.dumps(item.to_dict(include_self_link=False), indent=2), encoding="utf-8")


def _footprint(grid: Grid) -> tuple[dict, list[float]]:
    """The GeoJSON geometry and its box. One that crosses the antimeridian is cut there, and has west > east."""
    rim = shapely.segmentize(grid.window.box, max(grid.shape) / 4)
    lonlat = grid.from_pixels(shapely.get_coordinates(rim), "EPSG:4326")
    crosses = np.abs(np.diff(lonlat[:, 0])).max() > 180
    if crosses:
        lonlat[:, 0] %= 360
    shape = shapely.Polygon(lonlat)
    west, south, east, north = shape.bounds
    if crosses:
        before = shape & shapely.box(0, -90, 180, 90)
        beyond = shape & shapely.box(180, -90, 360, 90)
        shape = before | shapely.transform(beyond, lambda xy: xy - (360, 0))
        east -= 360
    return json.loads(shapely.to_geojson(shapely.orient_polygons(shape))), [west, south, east, north]
