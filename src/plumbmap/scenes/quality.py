"""Layover, shadow and data masks: which bands and files are such masks, and what their codes mean."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plumbmap.errors import InputError
from plumbmap.scenes import providers
from plumbmap.scenes.bands import is_unnamed, words
from plumbmap.scenes.layers import Layer
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.rasters import sibling
from plumbmap.scenes.source import QualityMask, Source, spread

POLARISATION_IN_NAME = re.compile(r"(?P<head>(?:.*[_-])?)(?:vv|vh|hh|hv)(?P<tail>[_.-].*)", re.IGNORECASE)
MASK_CODES = (0, 1, 2, 3, 255)
CLEAR_MAJORITY = 2
"""The good code is at least so many times as common as the other candidate."""


def with_masks(sources: Sequence[Source], *, is_radar: bool) -> tuple[list[Source], list[str]]:
    """The sources with their masks attached, less those that are only masks; and what was found, for the user."""
    if not is_radar and not any(source.of_kind("backscatter") for source in sources):
        return list(sources), []
    attached = [replace(source, masks=_masks_beside(source)) for source in sources]
    used = {mask.source.data for source in attached for mask in source.masks}
    images = [source for source in attached if not (source.path and source.data in used)]
    apart = [source for source in images if len(source.layers) == 1 and _is_named_mask(source.layers[0])]
    images = [_with_own_masks(source) for source in images if source not in apart]
    for source in apart:
        images = [_with_mask_apart(image, source) for image in images]
    labels = [mask.source.label for image in images for mask in image.masks]
    if not labels:
        return images, []
    more = f" and {len(set(labels)) - 1} more" if len(set(labels)) > 1 else ""
    return images, [f"Layover, shadow and gaps are unobserved, going by the mask in {labels[0]}{more}."]


def _mask(source: Source, layer: Layer, good: tuple[int, ...]) -> QualityMask:
    """A mask's nodata value is one of its codes."""
    codes = replace(layer, nodata=None, scale=1.0, offset=0.0, sample=None)
    return QualityMask(replace(source, layers=(codes,), masks=(), fills=()), good)


def _masks_beside(source: Source) -> tuple[QualityMask, ...]:
    """The mask that a provider delivers with a polarisation's file. A suffix may have been added to either."""
    parts = POLARISATION_IN_NAME.fullmatch(source.label)
    if not source.path or not parts or "::" in source.label or not source.of_kind("backscatter"):
        return ()
    product = providers.product_of(source)
    candidates = [(product.mask, product.good)] if product and product.mask else []
    for pattern, good in [*candidates, *providers.RENAMED_MASKS]:
        for tail in dict.fromkeys((parts["tail"], ".tif")):
            found = sibling(source, pattern.format(head=parts["head"], tail=tail))
            if found:
                return (_mask(found, found.layers[0], good),)
    # Under any other name a file of 0 and 1 may be a label, so it takes a code that only these masks have.
    found = sibling(source, f"{parts['head']}mask{parts['tail']}")
    if found and _is_shadow_code(found.sample()[0]):
        return (_mask(found, found.layers[0], _good_codes(source, found, found.layers[0])),)
    return ()


def _is_shadow_code(sample: np.ndarray) -> bool:
    """Whether the codes are Digital Earth Africa's, with 1 on most ground and some 2."""
    codes = pooled([sample])
    return bool(np.isin(codes, (0, 1, 2)).all() and 0 < (codes == 2).sum() < (codes == 1).sum())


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


def _with_mask_apart(image: Source, source: Source) -> Source:
    """A mask that came as a variable or a band of its own serves the radar on its grid."""
    if image.grid != source.grid or not image.of_kind("backscatter"):
        return image
    mask = _mask(source, source.layers[0], _good_codes(image, source, source.layers[0]))
    return replace(image, masks=(*image.masks, mask))


def _good_codes(image: Source, source: Source, layer: Layer) -> tuple[int, ...]:
    """By the mask's name, else by the product, else by which of 0 and 1 lies on most of the ground that has values."""
    if is_unnamed(layer.name) and image.data is source.data:
        return providers.NONZERO_IS_GOOD
    if _plain_name(layer) in providers.MASK_BANDS:
        return providers.MASK_BANDS[_plain_name(layer)]
    product = providers.product_of(source)
    if product and product.good:
        return product.good
    mask = _mask(source, layer, ()).source
    windows = spread(image.grid, 6)
    stored = image.stored(windows)[0]
    codes = np.stack([mask.read(image.grid.part(window), nearest=True)[0] for window in windows])
    codes = codes[np.isfinite(stored) & (stored != 0)]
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
