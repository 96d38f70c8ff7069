"""STAC items as sources: their assets give the bands and the mask, and their properties the time and the satellite."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError

from plumbmap.addresses import file_name
from plumbmap.errors import InputError
from plumbmap.scenes.bands import band_name, is_unnamed, polarisation, words
from plumbmap.scenes.layers import Evidence, Layer
from plumbmap.scenes.providers import MASK_BANDS
from plumbmap.scenes.raster_file import at_once
from plumbmap.scenes.rasters import open_raster
from plumbmap.scenes.source import AreaOfInterest, Source
from plumbmap.stac_items import Asset, Item, read_items

MASK_NAMES = {"mask", *MASK_BANDS}
PLAIN_KEYS = {"data", "image", "raster", "asset", "cog", "map"}
"""Keys that say nothing about a band."""
FOOTPRINT_SLACK_DEGREES = 0.02
"""Footprints are simplified outlines."""


def item_sources(name: str, wanted: str | None, area: AreaOfInterest | None) -> list[Source]:
    """The rasters of the items in ``name`` that may touch the area. ``wanted`` lists keys of assets, with commas."""
    items = read_items(name)
    near = [item for item in items if area is None or _may_touch(item, area)]
    opened = at_once(lambda item: _sources(item, wanted, file_name(name)), near or items[:1])
    return [source for sources in opened for source in sources]


def _may_touch(item: Item, area: AreaOfInterest) -> bool:
    with suppress(AttributeError, KeyError, TypeError, ValueError, ShapelyError):  # then its rasters will tell
        footprint = shapely.geometry.shape(item.geometry)
        west, _, east, _ = footprint.bounds
        if -180 <= west <= east <= min(west + 180, 180):
            return area.touches(footprint.buffer(FOOTPRINT_SLACK_DEGREES))
    return True


def _sources(item: Item, wanted: str | None, label: str) -> list[Source]:
    assets = _chosen(item, wanted, label)
    is_radar = any(map(_polarisations, assets)) or len(assets) == 1
    masks = [asset for asset in item.assets if _mask_name(asset) and is_radar and asset not in assets]
    mask = _source(masks[0], item, _mask_name(masks[0])) if masks else None
    sources = at_once(lambda asset: _source(asset, item, _band_name(asset, alone=len(assets) == 1)), assets)
    return [replace(source, given_mask=mask) for source in sources]


def _chosen(item: Item, wanted: str | None, label: str) -> list[Asset]:
    """Those that are asked for; else the polarisations, once each; else all that hold data."""
    by_key = {asset.key.lower(): asset for asset in item.assets}
    if not by_key:
        raise InputError(f"The item {item.id} of {label} has no raster among its assets. Give the rasters themselves.")
    if wanted:
        keys = wanted.lower().split(",")
        if unknown := [key for key in keys if key not in by_key]:
            raise InputError(f"{label} has no asset {unknown[0]}. It has {', '.join(a.key for a in item.assets)}.")
        return [by_key[key] for key in keys]
    radar: dict[tuple[tuple[str, ...], str], Asset] = {}
    # NASA lists each file twice, and its buckets open only from inside their own region.
    for asset in sorted(item.assets, key=lambda asset: asset.name.startswith("/vsis3/")):
        if own := _polarisations(asset):
            radar.setdefault((own, file_name(asset.name)), asset)
    images = [asset for asset in item.assets if not _mask_name(asset)]
    data = [asset for asset in images if "data" in (asset.fields.get("roles") or [])]
    return list(radar.values()) or data or images or item.assets


def _polarisations(asset: Asset) -> tuple[str, ...]:
    """Of the asset's bands, in order. An item may list both of its polarisations on each asset."""
    if _mask_name(asset):
        return ()
    named = [polarisation(str(band.get("name", ""))) for band in asset.bands]
    if len(named) > 1 and all(named):
        return tuple(filter(None, named))
    listed = " ".join(map(str, asset.fields.get("sar:polarizations") or []))
    texts = [asset.key, named[0] or "", listed, PurePosixPath(file_name(asset.name)).stem]
    return tuple(filter(None, map(polarisation, texts)))[:1]


def _mask_name(asset: Asset) -> str | None:
    """The most telling of the names that mark the asset as a mask of layover, shadow or gaps."""
    texts = [asset.key, PurePosixPath(file_name(asset.name)).stem]
    endings = ["".join(words(text)[-count:]) for count in (3, 2) for text in texts]
    telling = next((ending for ending in endings if ending in MASK_NAMES), None)
    is_mask = [word for word in words(asset.key) if not word.isdigit()] == ["mask"]
    return telling or ("mask" if is_mask or "data-mask" in (asset.fields.get("roles") or []) else None)


def _band_name(asset: Asset, *, alone: bool) -> str | None:
    common = asset.bands[0].get("eo:common_name") or asset.bands[0].get("common_name")
    is_plain = alone and asset.key.lower() in PLAIN_KEYS
    return next(iter(_polarisations(asset)), None) or (None if is_plain else band_name(str(common or asset.key)))


def _source(asset: Asset, item: Item, name: str | None) -> Source:
    source = open_raster(asset.name)
    layers = list(source.layers)
    if len(asset.bands) == len(layers):
        layers = [_described(layer, band, asset) for layer, band in zip(layers, asset.bands)]
    polarisations = _polarisations(asset)
    if len(layers) == 1 and name:
        layers = [layers[0].named(name, Evidence.ITEM)]
    elif len(layers) == len(polarisations) and all(map(is_unnamed, source.names)):
        layers = [layer.named(own, Evidence.ITEM) for layer, own in zip(layers, polarisations)]
    return replace(source, layers=tuple(layers), tags=source.tags | dict(_tags(item.properties)))


def _described(layer: Layer, band: Mapping[str, Any], asset: Asset) -> Layer:
    """With whatever the item says and the file does not."""
    try:
        nodata = float(band["nodata"]) if layer.nodata is None and band.get("nodata") is not None else layer.nodata
        scale = float(band.get("raster:scale", band.get("scale", 1)))
        offset = float(band.get("raster:offset", band.get("offset", 0)))
    except (TypeError, ValueError) as error:
        raise InputError(f"The nodata, scale or offset of the asset {asset.key} is no number: {error}.") from None
    if (layer.scale, layer.offset) == (1, 0) and np.isfinite([scale, offset]).all():
        layer = replace(layer, scale=scale, offset=offset)
    return replace(layer, nodata=nodata, unit_tag=f"{layer.unit_tag} {band.get('unit') or ''}")


def _tags(properties: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("platform", "constellation"):
        if properties.get(key):
            yield key, str(properties[key])
    with suppress(TypeError, ValueError):
        time = datetime.fromisoformat(properties.get("datetime") or properties.get("start_datetime") or "")
        yield "acquisition_time", (time.astimezone(UTC) if time.tzinfo else time).isoformat()
