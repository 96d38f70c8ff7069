"""A STAC item for a folder of results."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pystac
import shapely

from plumbmap.grid import Grid

MEDIA = {
    ".tif": (pystac.MediaType.COG, "data"), ".gpkg": (pystac.MediaType.GEOPACKAGE, "data"),
    ".pdf": (pystac.MediaType.PDF, "graphic"), ".png": (pystac.MediaType.PNG, "overview"),
    ".html": (pystac.MediaType.HTML, "metadata"), ".csv": ("text/csv", "data"),
}  # fmt: skip


def write_item(folder: Path, name: str, title: str, grid: Grid, acquired: datetime | None) -> None:
    geometry = bbox = None
    if grid.on_earth:
        lonlat = grid.from_pixels(
            shapely.get_coordinates(shapely.segmentize(grid.window.box, max(grid.shape) / 4)), "EPSG:4326"
        )
        if crosses := np.ptp(lonlat[:, 0]) > 180 and np.abs(np.diff(lonlat[:, 0])).max() > 180:
            lonlat[:, 0] %= 360
        shape = shapely.Polygon(lonlat)
        bbox = list(shape.bounds)
        if crosses:  # GeoJSON wants a cut at the antimeridian
            west, east = (shape & shapely.box(x, -90, x + 180, 90) for x in (0, 180))
            shape, bbox[2] = west | shapely.transform(east, lambda xy: xy - (360, 0)), bbox[2] - 360
        geometry = json.loads(shapely.to_geojson(shapely.orient_polygons(shape)))
    properties = {"title": title} | (
        {} if acquired else {"description": "Acquisition time unknown; datetime is that of processing."}
    )
    item = pystac.Item(name, geometry, bbox, acquired or datetime.now(UTC), properties)
    for path in sorted(folder.iterdir()):
        if path.suffix in MEDIA:
            media, role = MEDIA[path.suffix]
            item.add_asset(path.name, pystac.Asset(f"./{path.name}", media_type=media, roles=[role]))
    (folder / "item.json").write_text(json.dumps(item.to_dict(include_self_link=False), indent=2))
