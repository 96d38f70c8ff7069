"""Whether radar values are decibels, power or amplitude."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from plumbmap.errors import InputError
from plumbmap.scenes import plausibility
from plumbmap.scenes.bands import listed, words
from plumbmap.scenes.layers import Evidence, Fill, Layer
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.providers import NEEDED, product_of
from plumbmap.scenes.source import Source

UNIT_WORDS = {
    "db": "db", "decibel": "db", "decibels": "db", "power": "power", "pwr": "power", "intensity": "power",
    "amplitude": "amplitude", "amp": "amplitude",
}  # fmt: skip
STORAGE_NAMES = {"db": "decibels", "power": "linear power", "amplitude": "linear amplitude"}
SOLID_PX = 8
"""Speckle never repeats one value so many times in a row."""
COUNTS_ABOVE = 5
"""No ground has a median backscatter of 5, which is +7 dB."""
DB_FACTORS = (1, 10, 100, 1000)
DARKEST_MEDIAN_DB = -55
WIDEST_SPREAD_DB = 70
DARKEST_BRIGHT_END = 0.15
"""Decibels that are stretched to 0..1 have their brightest tenth above this."""
LINEAR_SKEWNESS = 0.12
"""A lone band may show only one brightness, so its speckle must be skewed as linear values are."""
CLIPPED_SHARE = 0.04
"""A straight edge of fill stays below this share of a sample."""
CLIPPED_STEP = 0.02
"""Power that noise removal has clipped to 0 lies beside values far below this."""

POWER_PRIOR = math.log(3)
"""Power is by far the commoner delivery."""
ODDS_FOR_POWER = math.log(50)
ODDS_FOR_SKEWED_POWER = math.log(12)
ODDS_FOR_AMPLITUDE = math.log(10)
"""Log odds that decide. Amplitude of open water can pass for power of filtered land, while the reverse is rare."""
POWER_SKEWNESS = 0.55
OVERWHELMING = math.log(3000)
LAND_CROSS_DB = -22
EVEN_SPECKLE = 0.62
"""Over land both polarisations have the same speckle. One that shows half of the other's is in another unit."""


@dataclass(frozen=True, eq=False)
class Reading:
    """One radar layer, what it measures, and what is made of it so far."""

    source: Source
    layer: Layer
    values: np.ndarray
    storage: str | None = None
    evidence: Evidence = Evidence.VALUES
    factor: int = 1


def measured(layer: Layer) -> np.ndarray:
    """The layer's sample without anything that may be fill: zeros, common fill values and solid runs."""
    values = layer.scaled_sample()
    values[layer.sample == 0] = np.nan
    known = np.nan_to_num(values, nan=np.inf, posinf=np.inf)
    flat = ndimage.minimum_filter1d(known, SOLID_PX) == ndimage.maximum_filter1d(known, SOLID_PX)
    varied = np.where(ndimage.maximum_filter1d(flat, SOLID_PX + 1), np.nan, values)
    return varied if np.isfinite(varied).any() else values


def decide_units(sources: Sequence[Source], option: str | None) -> tuple[list[Source], list[Reading]]:
    """The sources, set to read their radar in dB, and the reading of each layer that holds values."""
    readings = [
        Reading(source, layer, measured(layer)) for source in sources for layer in source.of_kind("backscatter")
    ]
    readings = [reading for reading in readings if np.isfinite(reading.values).any()]
    # A tile of one value, in a band that has speckle elsewhere, is fill.
    speckled = {reading.layer.name for reading in readings if _varies(reading.values)}
    readings = [reading for reading in readings if reading.layer.name not in speckled or _varies(reading.values)]
    readings = _with_linear_kind([_declared(reading, option) for reading in readings])
    decided = {reading.layer: reading for reading in readings}
    return [_applied(source, decided) for source in sources], readings


def describe(readings: Sequence[Reading]) -> list[str]:
    """What was decided, for the user."""
    names: dict[str, dict[str, None]] = {}
    for reading in readings:
        times = f" times {reading.factor}" if reading.factor > 1 else ""
        stored = f"stored as {STORAGE_NAMES[str(reading.storage)]}{times}, going by {reading.evidence}"
        names.setdefault(stored, {})[reading.layer.name] = None
    return [f"{listed(list(own))}: {stored}." for stored, own in names.items()]


def _varies(values: np.ndarray) -> bool:
    finite = pooled([values])
    return bool(finite.size and finite.min() < finite.max())


def _applied(source: Source, decided: dict[Layer, Reading]) -> Source:
    layers = []
    fills = list(source.fills)
    for layer in source.layers:
        if layer in decided:
            reading = decided[layer]
            scale = layer.scale / reading.factor
            layer = replace(layer, storage=reading.storage, scale=scale, offset=layer.offset / reading.factor)
        elif layer.kind == "backscatter":  # a search of the whole raster found nothing but fill
            fills.append(Fill(-math.inf, math.inf, (layer.index,)))
        layers.append(layer)
    return replace(source, layers=tuple(layers), fills=tuple(fills))


def _claim(source: Source, layer: Layer) -> tuple[str | None, Evidence]:
    """The unit that the strongest of tags, name and product gives."""
    product = product_of(source)
    clues = (
        (words(f"{layer.unit_tag} {source.tags.get('units', '')}"), Evidence.TAG),
        (words(source.label)[::-1], Evidence.NAME),
        ([product.storage] if product and product.storage else [], Evidence.PRODUCT),
    )
    claims = ((UNIT_WORDS[word], evidence) for found, evidence in clues for word in found if word in UNIT_WORDS)
    return next(claims, (None, Evidence.VALUES))


def _declared(reading: Reading, option: str | None) -> Reading:
    """Settle decibels, about which the sign leaves no doubt, and take what is declared of linear values."""
    label = reading.source.label
    values = pooled([reading.values])
    low, median = np.quantile(values, [0.1, 0.5])
    is_decibels = low < -1
    if median > COUNTS_ABOVE:
        raise InputError(f"{label} holds uncalibrated counts or display values, not backscatter. {NEEDED}")
    if option and is_decibels != (option == "db"):
        raise InputError(f"{label} is said to be in {option}, but its median is {median:.3g}. Check --units.")
    storage, evidence = (option, Evidence.OPTION) if option else _claim(reading.source, reading.layer)
    if is_decibels != (storage == "db"):  # a name or tag often outlives a conversion to or from dB
        storage = "db" if is_decibels else None
        evidence = Evidence.VALUES
    factor = _decibel_factor(values, label) if is_decibels else 1
    return replace(reading, storage=storage, evidence=evidence, factor=factor)


def _decibel_factor(values: np.ndarray, label: str) -> int:
    """Decibels are often stored as whole tenths or hundredths, and the scale is then lost."""
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95])
    for factor in DB_FACTORS:
        if median / factor > DARKEST_MEDIAN_DB and (high - low) / factor < WIDEST_SPREAD_DB:
            return factor
    raise InputError(f"{label} has a median of {median:.3g}, which no backscatter has. Set its scale or nodata tag.")


def _with_linear_kind(readings: list[Reading]) -> list[Reading]:
    """Check what is declared of linear values, and make one decision for all of which nothing is."""
    linear = [reading for reading in readings if reading.storage != "db" and reading.evidence != Evidence.OPTION]
    if not linear:
        return readings
    declared = {reading.storage for reading in linear} - {None}
    for storage in declared:
        _require_agreement([reading for reading in linear if reading.storage == storage], str(storage))
    undeclared = [reading for reading in linear if reading.storage is None]
    if not undeclared:
        return readings
    _refuse_stretched(undeclared)
    odds = _log_odds(undeclared) + POWER_PRIOR
    is_skewed = plausibility.skewness([reading.values for reading in undeclared]) > POWER_SKEWNESS
    if odds > (ODDS_FOR_SKEWED_POWER if is_skewed else ODDS_FOR_POWER) or -odds > ODDS_FOR_AMPLITUDE:
        storage = "power" if odds > 0 else "amplitude"
    elif len(declared) == 1:
        storage = declared.pop()
    else:
        raise InputError(
            f"{undeclared[0].source.label} could be linear power or amplitude: both give ground that exists, and the "
            "maps would differ. Say which with --units power or --units amplitude."
        )
    _require_one_unit(undeclared, str(storage))
    return [replace(reading, storage=reading.storage or storage) for reading in readings]


def _positive(readings: Sequence[Reading], *, co_polarised: bool) -> list[np.ndarray]:
    samples = [reading.values for reading in readings if reading.layer.is_co_polarised == co_polarised]
    return [np.where(sample > 0, sample, np.nan) for sample in samples if (sample > 0).any()]


def _log_odds(readings: Sequence[Reading]) -> float:
    co = _positive(readings, co_polarised=True)
    cross = _positive(readings, co_polarised=False)
    return plausibility.log_odds_of_power(co, cross) if co or cross else 0.0


def _refuse_stretched(readings: Sequence[Reading]) -> None:
    samples = [reading.values for reading in readings]
    bright, top = np.quantile(pooled(samples), [0.9, 0.999])
    if top > 1:
        return
    is_lone = len({reading.layer.name for reading in readings}) == 1
    is_even = plausibility.has_even_speckle(samples) or (is_lone and plausibility.skewness(samples) < LINEAR_SKEWNESS)
    if any(map(_is_clipped, readings)) or (bright > DARKEST_BRIGHT_END and is_even):
        raise InputError(
            f"{readings[0].source.label} may be decibels stretched to 0..1 for display, from which backscatter "
            "cannot be restored: export the values themselves. If they are power or amplitude, say which with --units."
        )


def _is_clipped(reading: Reading) -> bool:
    """Whether speckle often jumps from a fair brightness to exactly 0, as it does at the dark end of a stretch."""
    stored = np.asarray(reading.layer.sample)
    after_zero = pooled([reading.values[..., 1:][stored[..., :-1] == 0]])
    is_common = after_zero.size > CLIPPED_SHARE * np.isfinite(reading.values).sum()
    return bool(is_common and reading.layer.offset == 0 and np.median(after_zero) > CLIPPED_STEP)


def _require_agreement(readings: Sequence[Reading], storage: str) -> None:
    odds = _log_odds(readings)
    if (odds if storage == "amplitude" else -odds) > OVERWHELMING:
        other = "power" if storage == "amplitude" else "amplitude"
        raise InputError(
            f"{readings[0].source.label} is taken to be {storage}, but its values look like {other}. "
            "Say which it is with --units, or convert all files to one unit."
        )


def _require_one_unit(readings: Sequence[Reading], storage: str) -> None:
    """No file and no band may clearly contradict the decision for the whole."""
    by_source: dict[Source, list[Reading]] = {}
    for reading in readings:
        by_source.setdefault(reading.source, []).append(reading)
    if len(by_source) > 1:
        for own in by_source.values():
            _require_agreement(own, storage)
    per_decade = 10 if storage == "power" else 20
    co = [per_decade * np.log10(sample) for sample in _positive(readings, co_polarised=True)]
    cross = [per_decade * np.log10(sample) for sample in _positive(readings, co_polarised=False)]
    grains = [plausibility.speckle(co) or 0, plausibility.speckle(cross) or 0]
    if min(grains) > 0 and np.median(pooled(cross)) > LAND_CROSS_DB and min(grains) < EVEN_SPECKLE * max(grains):
        raise InputError(
            f"The polarisations of {readings[0].source.label} seem to be in different units: their speckle differs "
            "too much. Convert them to one unit, or if they are in one, name it with --units."
        )
