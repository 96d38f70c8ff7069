"""Layover, shadow and data masks: which bands and files are such masks, and what their codes mean."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plumbmap.errors import InputError
from plumbmap.scenes import providers
from plumbmap.scenes.bands import is_unnamed, words
from plumbmap.scenes.layers import Layer
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.raster_file import at_once
from plumbmap.scenes.rasters import sibling
from plumbmap.scenes.sampling import spread
from plumbmap.scenes.source import QualityMask, Source

POLARISATION_IN_NAME = re.compile(r"((?:.*[_-])?)(?:vv|vh|hh|hv)([_.-].*)", re.IGNORECASE)
MASK_CODES = (0, 1, 2, 3, 255)
VALID_SHARE = 0.85
CLEAR_MAJORITY = 2
"""The good code is at least so many times as common as the other candidate."""


def with_masks(sources: Sequence[Source], *, is_radar: bool) -> tuple[list[Source], list[str]]:
    """The sources with their masks attached, less those that are only masks; and what was found, for the user."""
    if not is_radar and not any(source.of_kind("backscatter") for source in sources):
        return list(sources), []
    is_remote = any(source.file and source.file.is_remote for source in sources)
    beside = at_once(_masks_beside, sources) if is_remote else map(_masks_beside, sources)
    attached = [replace(source, masks=masks) for source, masks in zip(sources, beside)]
    used = {mask.source.data for source in attached for mask in source.masks}
    images = [source for source in attached if not (source.file and source.data in used)]
    apart = [source for source in images if len(source.layers) == 1 and _is_named_mask(source.layers[0])]
    images = [_with_own_masks(source) for source in images if source not in apart]
    for source in apart:
        images = _with_mask_apart(images, source)
    labels = [mask.source.label for image in images for mask in image.masks]
    if not labels:
        return images, []
    more = f" and {len(set(labels)) - 1} more" if len(set(labels)) > 1 else ""
    return images, [f"Layover, shadow and gaps are unobserved, going by the mask in {labels[0]}{more}."]


def _mask(source: Source, layer: Layer, good: tuple[int, ...]) -> QualityMask:
    """A mask's nodata value is one of its codes."""
    codes = replace(layer, nodata=None, scale=1.0, offset=0.0, sample=None)
    return QualityMask(replace(source, layers=(codes,), masks=(), fills=(), area=None), good)


def _masks_beside(source: Source) -> tuple[QualityMask, ...]:
    """The mask that a provider delivers with a polarisation's file. A suffix may have been added to either."""
    if given := source.given_mask:
        return (_mask(given, given.layers[0], _good_codes(source, given, given.layers[0])),)
    parts = POLARISATION_IN_NAME.fullmatch(source.label)
    if not source.file or not parts or "::" in source.label or not source.of_kind("backscatter"):
        return ()
    head, tail = parts.groups()
    product = providers.product_of(source)
    if product and product.mask:
        start = product.mask.format(head=head)
        found = sibling(source, start, tail) or sibling(source, start, None)
        if found:
            return (_mask(found, found.layers[0], product.good),)
    for pattern, good in providers.RENAMED_MASKS:
        start = pattern.format(head=head)
        found = sibling(source, start, tail) or sibling(source, start, ".tif")
        if found:
            return (_mask(found, found.layers[0], good),)
    # Labels are often called mask too, so a renamed product's must have both its capitals and its codes.
    found = sibling(source, f"{head}MASK", tail)
    if found and _is_validity(found, source):
        return (_mask(found, found.layers[0], providers.ONE_IS_GOOD),)
    return ()


def _is_validity(mask: Source, image: Source) -> bool:
    """Whether 1 is on most of the image's ground, and 0, which means no data, is not on it."""
    codes = _codes_on(image, mask, mask.layers[0])
    return bool(np.isin(codes, (1, 2)).sum() > VALID_SHARE * codes.size and (codes == 2).sum() < (codes == 1).sum())


def _codes_on(image: Source, source: Source, layer: Layer) -> np.ndarray:
    """A sample of a mask's codes, where the image has values."""
    mask = _mask(source, layer, ()).source
    windows = spread(image.grid, 6, area=image.area)
    stored = image.stored(windows)[0]
    codes = np.stack([mask.read(image.grid.part(window), nearest=True)[0] for window in windows])
    return codes[np.isfinite(stored) & (stored != 0)]


def _plain_name(layer: Layer) -> str:
    return "".join(words(layer.name))


def _is_named_mask(layer: Layer) -> bool:
    if _plain_name(layer) == "mask":
        return bool(np.isin(pooled([np.asarray(layer.sample)]), MASK_CODES).all())
    return _plain_name(layer) in providers.MASK_BANDS


def _is_band_of_ones(layer: Layer) -> bool:
    codes = np.unique(pooled([np.asarray(layer.sample)]))
    return is_unnamed(layer.name) and codes[codes != 0].tolist() in ([1], [255], [65535])


def _with_own_masks(source: Source) -> Source:
    layers = [layer for layer in source.layers if not (_is_named_mask(layer) or _is_band_of_ones(layer))]
    if not layers:
        return source
    image = source.having(layers)
    masks = [_mask(source, layer, _good_codes(image, source, layer)) for layer in source.layers if layer not in layers]
    return replace(image, masks=(*image.masks, *masks))


def _with_mask_apart(images: list[Source], source: Source) -> list[Source]:
    """A mask that came as a file or variable of its own serves the radar on its grid, or else all radar."""
    radar = [image for image in images if image.of_kind("backscatter")] or images
    served = [image for image in radar if image.grid == source.grid] or radar
    masks = {image: _mask(source, source.layers[0], _good_codes(image, source, source.layers[0])) for image in served}
    return [replace(image, masks=(*image.masks, masks[image])) if image in masks else image for image in images]


def _good_codes(image: Source, source: Source, layer: Layer) -> tuple[int, ...]:
    """By the mask's name, else by the product, else by which of 0 and 1 lies on most of the ground that has values."""
    if is_unnamed(layer.name) and image.data is source.data:
        return providers.NONZERO_IS_GOOD
    if _plain_name(layer) in providers.MASK_BANDS:
        return providers.MASK_BANDS[_plain_name(layer)]
    product = providers.product_of(source) or providers.product_of(image)
    if product and product.good:
        return product.good
    codes = _codes_on(image, source, layer)
    zeros = (codes == 0).sum()
    ones = (codes == 1).sum()
    if (codes == 255).sum() > zeros + ones and np.isin(codes, (0, 255)).all():
        return providers.NONZERO_IS_GOOD
    if zeros >= CLEAR_MAJORITY * ones or (codes == 3).any():
        return providers.ZERO_IS_GOOD
    if ones >= CLEAR_MAJORITY * zeros:
        return providers.ONE_IS_GOOD
    raise InputError(
        f"In the mask of {source.label} either 0 or 1 could mark good ground. With --band-names or --band, name it "
        "layover_shadow_mask if 0 does, dataMask if 1 does, or anything else to leave it out."
    )
