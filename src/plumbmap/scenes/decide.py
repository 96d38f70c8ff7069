"""The one place that decides what a scene is.

Each question is settled once for all files, by the strongest evidence there is: an option, then tags and names, then a
known product, then the values. The answer is checked against physics. Where two answers remain, an InputError names the
option that settles it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window
from plumbmap.scenes import bands, fill, heights, passes, providers, quality, radar, radar_units, times
from plumbmap.scenes.layers import Evidence, Layer
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import Source
from plumbmap.settings import SceneSettings

MANY_SOURCES = 16
"""With more sources than this, each gives a smaller sample."""
MOST_CLASSES = 32
"""A named band with a colour table and up to so many codes is a map of classes, not a picture."""
KIND_NAMES = {"value": "a picture", "elevation": "a DEM", "backscatter": "radar backscatter"}
COMPANION = re.compile(
    r"_((?:data|shadow)?mask|ls_map|inc_map|area|rgb|angle|(?:local_)?incidence_angle|number_of_looks)(?:_.*)?$",
    re.IGNORECASE,
)
"""Files that radar products hold beside their polarisations."""


def decide(sources: Sequence[Source], settings: SceneSettings, *, is_radar: bool) -> Scene:
    """The scene that the sources form. With ``is_radar``, unnamed bands are taken to be polarisations."""
    _require_one_frame(sources)
    across = 6 if len(sources) <= MANY_SOURCES else 3
    sources = [source.sampled(across) for source in sources]
    sources = [_named(source, settings.band_names) for source in sources]
    sources = [_in_colours(source) for source in sources]
    sources, mask_notes = quality.with_masks(sources, is_radar=is_radar)
    if not sources:
        raise InputError("Only masks were given. Add the VV and VH bands that they belong to.")
    if is_radar:
        sources = radar.name_polarisations(sources)

    # Fill would hide how smooth a DEM is, and what counts as fill depends on the kind of band.
    sources = fill.with_fill(sources, keep_zeros=settings.keep_zeros)
    sources = heights.find_dems(sources, settings.height_units)
    if any(source.of_kind("elevation") for source in sources):
        sources = fill.with_fill(sources, keep_zeros=settings.keep_zeros)
    sources, height_notes = heights.in_metres(sources, settings.height_units)
    sources, readings = radar_units.decide_units(sources, settings.units)

    pass_notes = passes.require_one_pass(sources)
    _refuse_repeats(sources)
    radar.check_physics(sources, readings)

    notes = [*_describe(sources), *radar_units.describe(readings), *height_notes, *fill.describe(sources)]
    notes += mask_notes + pass_notes
    names = tuple(dict.fromkeys(name for source in sources for name in source.names))
    grid = _common_grid(sources, names[0])
    return Scene(tuple(map(_finished, sources)), names, grid, tuple(dict.fromkeys(notes)))


def _require_one_frame(sources: Sequence[Source]) -> None:
    if len({source.grid.crs is None for source in sources}) > 1:
        without = next(source for source in sources if source.grid.crs is None)
        raise InputError(f"{without.label} has no CRS while the other files have one. Assign its CRS first.")


def _named(source: Source, option: Sequence[str]) -> Source:
    """Names from the option, else from the raster's tags, else from the name of its file."""
    product = providers.product_of(source)
    if product and product.refusal:
        raise InputError(f"{source.label}, from the {product.name}, {product.refusal}")
    if option:
        names = bands.band_names(option)
        if len(set(names)) != len(source.names) or len(names) != len(source.names):
            raise InputError(f"{source.label} has {len(source.names)} bands, but --band-names gives {len(set(names))}.")
        return source.having(layer.named(name, Evidence.OPTION) for layer, name in zip(source.layers, names))
    repeated = [name for name in source.names if source.names.count(name) > 1]
    if repeated:
        raise InputError(
            f"{source.label} has several bands of {bands.listed(repeated[:1])}, as a series of dates has. "
            f"{radar.ONE_DATE} If they are something else, name them with --band-names."
        )
    if source.file and source.names == (bands.unnamed(0),):
        name = _name_in_file_name(source, product)
        return source.having([source.layers[0].named(name, Evidence.NAME)]) if name else source
    return source


def _name_in_file_name(source: Source, product: providers.Product | None) -> str | None:
    stem = PurePosixPath(source.label).stem
    tagged = " ".join(source.tags.get(key, "") for key in ("polarization", "polarisation"))
    if polarisation := bands.polarisation(stem) or bands.polarisation(tagged):
        return polarisation
    if product and (companion := COMPANION.search(stem)):
        return companion[1].lower()
    if bands.kind_of(stem) == "elevation":
        return "hillshade" if heights.is_picture(source.layers[0]) else bands.surface_of(stem)
    return bands.derived_from_heights(stem)


def _in_colours(source: Source) -> Source:
    """A palette image as its colours: the codes themselves are in no order."""
    layer = source.layers[0]
    if len(source.layers) > 1 or layer.palette is None or layer.kind != "value":
        return source
    is_given = layer.named_by in (Evidence.OPTION, Evidence.ITEM, Evidence.TAG)
    if is_given and len(np.unique(pooled([np.asarray(layer.sample)]))) <= MOST_CLASSES:
        return source
    colours = np.where(layer.palette[:, 3:] == 0, np.float32(np.nan), layer.palette[:, :3]).T
    is_grey = not np.ptp(layer.palette[:, :3], axis=1).any()
    if is_grey:
        return source.having([replace(layer, lookup=colours[0])])
    return source.having(
        replace(layer.named(name, Evidence.TAG), lookup=lookup) for name, lookup in zip(bands.COLOURS, colours)
    )


def _refuse_repeats(sources: Sequence[Source]) -> None:
    seen: dict[tuple[Grid, str], Source] = {}
    for source in sources:
        for name in source.names:
            other = seen.setdefault((source.grid, name), source)
            if other is not source and _has_values(other) and _has_values(source):
                raise InputError(
                    f"{other.label} and {source.label} give the same band on the same ground. "
                    "If they are different bands, name them with --band NAME=FILE."
                )


def _has_values(source: Source) -> bool:
    return bool(np.isfinite(source.sample()).any())


def _describe(sources: Sequence[Source]) -> list[str]:
    products = filter(None, (providers.product_of(source) for source in sources if source.of_kind("backscatter")))
    notes = [f"The product is {product.name}, going by {Evidence.NAME}." for product in products]
    names: dict[str, dict[str, None]] = {}
    for source in sources:
        for layer in source.layers:
            names.setdefault(_what_it_is(layer), {})[layer.name] = None
    return notes + [f"{bands.listed(list(own))}: {what}." for what, own in names.items()]


def _what_it_is(layer: Layer) -> str:
    if layer.lookup is not None:
        return "a picture, read through its colour table"
    if layer.named_by is None:
        return "a picture, as nothing names it and it does not look like a DEM"
    return f"{KIND_NAMES[layer.kind]}, going by {layer.named_by}"


def _finished(source: Source) -> Source:
    """With its time, and without its sample: a table may hold a million scenes."""
    time = times.acquired(source)
    source = replace(source, area=None, given_mask=None, fills=fill.needed(source))
    return source.having(replace(layer, band=replace(layer.band, time=time), sample=None) for layer in source.layers)


def _common_grid(sources: Sequence[Source], first_band: str) -> Grid:
    """The finest source's lattice (the first, among near equals), spanning every source of the first band."""
    finest = min(source.grid.pixel_size for source in sources)
    lattice = next(source.grid for source in sources if source.grid.pixel_size < 1.05 * finest)
    boxes = [lattice.covering(source.grid) for source in sources if first_band in source.names]
    corners = np.array([(w.col + i * w.width, w.row + i * w.height) for w in boxes for i in (0, 1)])
    return lattice.part(Window.around(corners))
