"""STAC items and item collections as lists of rasters. Only the few fields that are used need be right."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from plumbmap import vsi
from plumbmap.addresses import file_name, gdal_name, is_address, is_remote, joined, suffix
from plumbmap.errors import InputError

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".img")
JSON_SUFFIXES = (".json", ".geojson")
NEVER_JSON = (*RASTER_SUFFIXES, ".zip", ".nc", ".zarr", ".png", ".jpg", ".jpeg", ".csv", ".gpkg", ".shp", ".dim")
RASTER_TYPES = ("image/tiff", "image/jp2", "image/vnd.stac.geotiff", "image/x.geotiff")
PICTURE_ROLES = {"thumbnail", "overview", "graphic"}
MAX_BYTES = 64 * 2**20
MAX_ITEMS = 10_000
START_BYTES = 2**20
STAC_MARK = re.compile(rb'"stac_version"\s*:|"assets"\s*:\s*\{')


@dataclass(frozen=True)
class Asset:
    """A raster of an item."""

    key: str
    name: str = field(repr=False)
    """What GDAL opens. It may hold a token."""
    fields: Mapping[str, Any] = field(repr=False)

    @property
    def bands(self) -> list[Mapping[str, Any]]:
        """What the item says of each band, in STAC 1.1's way or in that of its extensions before."""
        lists = [self.fields.get(key) or [] for key in ("bands", "raster:bands", "eo:bands")]
        common = {key: value for key, value in self.fields.items() if key in ("nodata", "unit") or ":" in key}
        count = max(1, *map(len, lists))
        return [common | {k: v for own in lists if i < len(own) for k, v in own[i].items()} for i in range(count)]


@dataclass(frozen=True)
class Item:
    """One acquisition or tile."""

    id: str
    properties: Mapping[str, Any]
    geometry: Mapping[str, Any] | None
    assets: list[Asset]


def is_stac(name: str) -> bool:
    """Whether a path or one of GDAL's names is STAC. A service's addresses have no ending that tells."""
    if not is_address(name):
        if suffix(name) not in JSON_SUFFIXES or not Path(name).is_file():
            return False
        with Path(name).open("rb") as file:
            return bool(STAC_MARK.search(file.read(START_BYTES).replace(b"\0", b"")))  # PowerShell writes UTF-16
    if suffix(name) in JSON_SUFFIXES:
        return True
    if suffix(name) in NEVER_JSON or not name.startswith("/vsicurl") or name.endswith("/"):
        return False
    return vsi.document(name, vsi.PROBE_BYTES).lstrip().startswith(b"{")


def read_items(name: str) -> list[Item]:
    """The items of a STAC file or address, with those of its further pages."""
    items: list[Item] = []
    label = file_name(name)
    page: str | None = name
    while page:
        content = _load(page)
        try:
            features = _features(content, label)
            items += [_item(feature, page) for feature in features]
            page = _next_page(content, page, len(items)) if features else None
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{label} is no valid STAC item: {type(error).__name__}, {error}.") from None
        if len(items) > MAX_ITEMS:
            raise InputError(f"{label} has more than {MAX_ITEMS:,} items, which is the limit. Narrow the search.")
    if not items:
        raise InputError(f"{label} holds no STAC item. Widen the search.")
    return items


def _load(name: str) -> Any:
    if is_address(name):
        text = vsi.document(name, MAX_BYTES)
    else:
        with Path(name).open("rb") as file:
            text = file.read(MAX_BYTES)
    if len(text) == MAX_BYTES:
        raise InputError(f"{file_name(name)} is over {MAX_BYTES // 2**20} MiB, which is the limit. Narrow the search.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if is_remote(name) and text.lstrip()[:1] in b"{":
            raise vsi.interrupted(name, "its JSON is cut short") from None
        advice = "The server may have sent its login page." if is_remote(name) else "Save it again."
        raise InputError(f"{file_name(name)} is not JSON: {error}. {advice}") from None


def _features(content: Any, label: str) -> list[Any]:
    features = content["features"] if content.get("type") == "FeatureCollection" else [content]
    if not all(feature.get("type") == "Feature" and "assets" in feature for feature in features):
        raise InputError(
            f"{label} is no STAC item or item collection. Give one item, or the result of a search, and not a "
            "catalogue. Vectors are read from disk, so download those."
        )
    return features


def _next_page(content: Any, page: str, count: int) -> str | None:
    """A part of a search would leave holes in the map."""
    link = next((link for link in content.get("links", []) if link.get("rel") == "next"), None)
    is_all = count >= (content.get("numberMatched") or content.get("context", {}).get("matched") or MAX_ITEMS + 1)
    if link is None or content["type"] != "FeatureCollection" or is_all:
        return None
    if link.get("method", "GET") != "GET":
        raise InputError(f"{file_name(page)} is only the first page of a search. Save all of its items in one file.")
    return _resolved(link["href"], page)


def _item(feature: Any, page: str) -> Item:
    # A search gathers items from many places, and their relative links start from where each of them lives.
    own = [link["href"] for link in feature.get("links", []) if link.get("rel") == "self" and is_address(link["href"])]
    assets = []
    for key, fields in _rasters(feature["assets"]):
        name = _resolved(fields["href"], page)
        if own and _is_relative(fields["href"]) and not _exists(name):
            name = _resolved(fields["href"], gdal_name(own[0]))
        assets.append(Asset(key, name, fields))
    return Item(str(feature.get("id", "")), dict(feature.get("properties") or {}), feature.get("geometry"), assets)


def _rasters(assets: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, fields in assets.items():
        is_raster = (fields.get("type") or "").startswith(RASTER_TYPES)
        is_raster |= suffix(gdal_name(fields["href"]).partition("?")[0]) in RASTER_SUFFIXES
        if is_raster and not PICTURE_ROLES & {key, *(fields.get("roles") or [])}:
            yield key, fields


def _is_relative(href: str) -> bool:
    return not is_address(href) and not href.startswith("file:")


def _exists(name: str) -> bool:
    return vsi.exists(name) if is_address(name) else Path(name).exists()


def _resolved(href: str, page: str) -> str:
    """A relative link inherits the token of its page, unless it opens only without."""
    if is_remote(page) and not _is_relative(href) and not is_remote(gdal_name(href)):
        raise InputError(f"{file_name(page)} is on a server, but links to a file on this computer. Download it first.")
    if is_address(href):
        return gdal_name(href)
    if href.startswith("file:"):
        return url2pathname(urlparse(href).path)
    if not is_address(page):
        return str(Path(page).parent / href)
    name = joined(page, href)
    bare = joined(page, href, with_query=False)
    return bare if name != bare and not vsi.exists(name) and vsi.exists(bare) else name
