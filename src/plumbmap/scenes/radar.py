"""Which polarisations unnamed radar bands are, and whether the bands of a scene can be what they are called."""

import re
from collections.abc import Sequence

import numpy as np

from plumbmap.errors import InputError
from plumbmap.scenes.bands import POLARISATIONS, is_unnamed, listed, polarisation, words
from plumbmap.scenes.layers import Evidence
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.radar_units import Reading, measured
from plumbmap.scenes.source import TIME_AXIS, Source

ONE_DATE = "Give one date; to compare dates, give the earlier one as --before."
CLEAR_MAJORITY = 0.65
HORIZONTAL_PRODUCT = re.compile(r"_1S[SD]H_|_[SD]H[PRO]_RTC")
"""How ESA and HyP3 name a product of HH, or of HH and HV."""

RATIO_TO_GUESS_DB = 3.0
RATIO_TO_BELIEVE_DB = 1.0
SWAPPED_DB = -3.0
"""VV is at least 4.5 dB above VH in the bright parts of every real chip but those of dead calm water."""
NOISE_FLOOR_DB = -20.0
"""Ground whose brightest parts stay below this may show only the receiver's noise, which is alike in both bands."""
DEAD_CALM_DB = -23.0
"""If neither band gets brighter than this, the scene is calm water whichever is VV."""
DARK_AS_VH_DB = -13.0
BRIGHTEST_MEDIAN_DB = {"co": -2.0, "cross": -8.0}
"""Towns have medians of -6 and -12 dB. Brighter scenes are believed only if something declares their unit."""


def name_polarisations(sources: Sequence[Source]) -> list[Source]:
    """Name the bands of sources that name none. Over land and water alike, VV is brighter than VH."""
    nameless = [source for source in sources if all(map(is_unnamed, source.names))]
    for source in nameless:
        if TIME_AXIS in source.tags:
            raise InputError(f"{source.label} has a time axis, so its bands are dates and not VV and VH. {ONE_DATE}")
        if len(source.names) == 2 and (only := polarisation(source.label)):
            raise InputError(
                f"{source.label} has two unnamed bands, but its name says {only.upper()} only. {ONE_DATE} "
                "If they are two polarisations, name them with --band-names."
            )
        if len(source.names) > 2:
            raise InputError(
                f"{source.label} has {len(source.names)} unnamed bands. Name them with --band-names VV,VH,..."
            )
    votes = {source: _votes(source) for source in nameless if len(source.names) == 2}
    overall = np.sum([[0, 0], *votes.values()], axis=0)
    named = {}
    for source in nameless:
        names = ["hh", "hv"] if _is_horizontal(source) else ["vv", "vh"]
        if source in votes:
            first, second = votes[source] if max(votes[source]) > CLEAR_MAJORITY * sum(votes[source]) else overall
            names = names if first >= second else names[::-1]
        named[source] = source.having(layer.named(name, Evidence.VALUES) for layer, name in zip(source.layers, names))
    return [named.get(source, source) for source in sources]


def _is_horizontal(source: Source) -> bool:
    texts = [source.label, *(value for key, value in source.tags.items() if "polari" in key)]
    found = set(words(" ".join(texts)))
    return bool(HORIZONTAL_PRODUCT.search(source.label) or (found & {"hh", "hv"} and "vv" not in found))


def _votes(source: Source) -> tuple[int, int]:
    """In how many pixels the first band is the brighter, and in how many the second."""
    first, second = (measured(layer) for layer in source.layers)
    return int((first > second).sum()), int((first < second).sum())


def check_physics(sources: Sequence[Source], readings: Sequence[Reading]) -> None:
    """Refuse a scene that, read as was decided, is nothing that a radar sees."""
    _refuse_guessed_mixture(readings)
    decibels: dict[str, list[np.ndarray]] = {}
    for source in sources:
        if set(source.names) & set(POLARISATIONS):
            for name, sample in zip(source.names, source.sample()):
                decibels.setdefault(name, []).append(sample)
    values = {name: pooled(decibels.get(name, [])) for name in POLARISATIONS}
    for name, own in values.items():
        if own.size:
            _check_brightness(name, own, [reading for reading in readings if reading.layer.name == name])
    for co, cross in (("vv", "vh"), ("hh", "hv")):
        pair = [reading for reading in readings if reading.layer.name in (co, cross)]
        if values[co].size and values[cross].size:
            _check_pair(values[co], values[cross], pair, [co, cross])
        elif co == "vv" and values[co].size:
            _check_lone_band(values[co], pair)


def _refuse_guessed_mixture(readings: Sequence[Reading]) -> None:
    """Brightness tells two unnamed bands apart only if they are in one unit."""
    units: dict[Source, set[tuple[str | None, int]]] = {}
    for reading in readings:
        if reading.layer.named_by == Evidence.VALUES:
            units.setdefault(reading.source, set()).add((reading.storage, reading.factor))
    for source, own in units.items():
        if len(own) > 1:
            raise InputError(
                f"The two unnamed bands of {source.label} are in different units, so they are not taken for VV and VH. "
                "Name them with --band-names."
            )


def _check_brightness(name: str, values: np.ndarray, readings: Sequence[Reading]) -> None:
    median = np.median(values)
    is_co = readings[0].layer.is_co_polarised
    is_guess = all(reading.evidence == Evidence.VALUES for reading in readings)
    too_bright = is_guess and median > BRIGHTEST_MEDIAN_DB["co" if is_co else "cross"]
    if too_bright:
        raise InputError(
            f"{readings[0].source.label} would have a median {listed([name])} of {median:.0f} dB, more than a town. "
            "It may be rescaled or stretched for display: export the backscatter itself, or confirm it with --units."
        )


def _check_pair(co: np.ndarray, cross: np.ndarray, readings: Sequence[Reading], names: list[str]) -> None:
    """Bright ground is compared, since a flood makes one date darker than another as well."""
    upper_co = np.quantile(co, [0.75, 0.98])
    upper_cross = np.quantile(cross, [0.75, 0.98])
    ratio = min(upper_co - upper_cross)
    evidence = {reading.layer.named_by for reading in readings}
    if Evidence.VALUES in evidence and upper_co[1] > DEAD_CALM_DB:
        needed = RATIO_TO_GUESS_DB
    elif upper_cross[1] < NOISE_FLOOR_DB:
        needed = SWAPPED_DB
    else:
        needed = RATIO_TO_BELIEVE_DB
    if ratio < needed:
        remedy = "name them with --band-names" if Evidence.VALUES in evidence else "check their names and units"
        raise InputError(
            f"The bands of {readings[0].source.label} do not look like {listed(names)}: the first is {ratio:.1f} dB "
            f"above the second, where real ground has 4 or more. They may be one polarisation twice. {ONE_DATE} "
            f"Otherwise {remedy}."
        )


def _check_lone_band(values: np.ndarray, readings: Sequence[Reading]) -> None:
    is_guess = all(reading.layer.named_by == Evidence.VALUES for reading in readings)
    if is_guess and np.quantile(values, 0.75) < DARK_AS_VH_DB:
        raise InputError(
            f"{readings[0].source.label} has one unnamed band, dark enough to be VH, and VV is needed. "
            "If it is VV, say so with --band-names VV."
        )
