"""Sentinel-1 as providers deliver it: polarisations, units, masks and acquisition times."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from plumbmap.errors import InputError
from plumbmap.grid import Grid
from plumbmap.notices import warn
from plumbmap.scenes.source import Source

POLARISATIONS = ("vv", "vh", "hh", "hv")
NEEDED = "Use a calibrated, terrain-corrected (RTC) product, such as OPERA RTC-S1 or ASF HyP3 RTC."
UNIT_WORDS = {
    "db": "db", "decibel": "db", "decibels": "db", "power": "power", "pwr": "power", "intensity": "power",
    "amplitude": "amplitude", "amp": "amplitude",
}  # fmt: skip
HYP3 = re.compile(r"_RTC\d\d_[A-Z]_[gs]([pda])[uw][nf][ec][dm]_")

# Mean and standard deviation, over the 5 km chips of ten flood events, of the figures that `_figures` gives, in dB.
TYPICAL = {"bright": (-4.5, 1.8), "range": (7.8, 2.4), "ratio": (6.5, 0.9)}


def words(text: str) -> list[str]:
    return re.split(r"[^a-z0-9]+", text.lower())


def polarisation(text: str) -> str | None:
    found = set(words(text)) & set(POLARISATIONS)
    return found.pop() if len(found) == 1 else None


def mask_beside(path: Path) -> Path | None:
    """The layover and shadow mask that OPERA or HyP3 delivers with a polarisation's file."""
    product = re.sub(r"_(VV|VH|HH|HV)$", "", path.stem)
    suffix = "_mask.tif" if product.startswith("OPERA") else "_ls_map.tif"
    mask = path.with_name(product + suffix)
    return mask if mask.exists() else None


def unobserved(mask: Source, grid: Grid) -> np.ndarray:
    """Layover and shadow. OPERA: 0 is good. HyP3: 1 is good, 2 a steep slope, bit 4 layover and bit 16 shadow."""
    codes = np.nan_to_num(mask.read(grid, nearest=True)[0]).astype(np.uint8)
    return codes > 0 if mask.label.startswith("OPERA") else codes & (4 | 16) > 0


def acquired(sources: Sequence[Source]) -> datetime | None:
    """The earliest acquisition time in the sources' tags or names."""
    times = []
    for source in sources:
        tagged = (source.tags.get(key, "") for key in ("zero_doppler_start_time", "acquisition_time", "datetime"))
        if stamp := re.search(r"(\d{4})-?(\d\d)-?(\d\d)[T ](\d\d):?(\d\d):?(\d\d)", " ".join([*tagged, source.label])):
            try:
                times.append(datetime.strptime("".join(stamp.groups()), "%Y%m%d%H%M%S").replace(tzinfo=UTC))
            except ValueError:
                continue
    return min(times, default=None)


def in_decibels(sources: Sequence[Source], units: str | None) -> list[Source]:
    """The sources, set to read their radar bands in dB."""
    bands = [(s, name) for s in sources for name in s.names if name in POLARISATIONS]
    samples = {s: dict(zip(s.names, s.sample())) for s in {s for s, _ in bands}}
    chosen: dict[Source, dict[str, str]] = {s: {} for s in sources}
    for source, name in bands:
        values = _finite(samples[source][name])
        unit = units or _declared(source, name)
        if values.size:
            negative = np.median(values) < 0
            if np.median(values) > 5:
                raise InputError(f"{source.label} holds uncalibrated counts, not backscatter. {NEEDED}")
            if units and negative != (units == "db"):
                raise InputError(
                    f"{source.label} is said to be in {unit}, but its median is {np.median(values):.3g}. Check --units."
                )
            # A name or tag often outlives a conversion to or from dB, and the sign of the values leaves no doubt.
            if negative:
                unit = "db"
            elif unit in (None, "db"):
                unit = _linear_kind({n: samples[s][n] for s, n in bands}, source.label)
        chosen[source][name] = unit or "db"
    return [replace(source, radar_units=chosen[source]) for source in sources]


def name_by_brightness(source: Source, units: str | None) -> Source:
    """Name a radar file's unnamed bands. Over land and water alike VV is several dB brighter than VH."""
    if len(source.names) > 2:
        raise InputError(f"{source.label} has {len(source.names)} unnamed bands. Name them with --band-names VV,VH,...")
    if len(source.names) == 2:
        first, second = source.sample()
        return replace(source, names=("vv", "vh") if (first > second).sum() >= (first < second).sum() else ("vh", "vv"))
    named = replace(source, names=("vv",))
    values = _finite(in_decibels([named], units)[0].sample())
    if values.size and np.quantile(values, 0.75) < -13:
        raise InputError(
            f"{source.label} has one unnamed band, dark enough to be VH, and VV is needed. "
            "If it is VV, say so with --band-names VV."
        )
    return named


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values) & (values != 0)]


def _declared(source: Source, name: str) -> str | None:
    product = HYP3.search(source.label)
    clues = [
        *words(source.tags.get(f"unit{source.indexes[source.names.index(name)]}", "")),
        *words(source.tags.get("units", "")),
        *reversed(words(source.label)),
        {"p": "power", "d": "db", "a": "amplitude"}[product[1]] if product else "",
        "power" if source.label.startswith("OPERA_L2_RTC") else "",
    ]
    return next((UNIT_WORDS[clue] for clue in clues if clue in UNIT_WORDS), None)


def _figures(decibels: dict[str, np.ndarray]) -> dict[str, float]:
    co, cross = (next((decibels[n] for n in pair if n in decibels), None) for pair in (("vv", "hh"), ("vh", "hv")))
    if co is None:
        co, cross = next(iter(decibels.values())) + TYPICAL["ratio"][0], None
    low, high = np.quantile(co, [0.25, 0.98])
    ratio = {} if cross is None else {"ratio": np.quantile(co, 0.75) - np.quantile(cross, 0.75)}
    return {"bright": high, "range": high - low, **ratio}


def _linear_kind(samples: dict[str, np.ndarray], label: str) -> str:
    """Power or amplitude, where one reading looks at least ten times more like real ground than the other."""
    positive = {name: values[values > 0] for name, values in samples.items() if (values > 0).any()}
    odds = 0.0
    for sign, factor in ((1, 10), (-1, 20)):
        for name, value in _figures({n: factor * np.log10(v) for n, v in positive.items()}).items():
            mean, std = TYPICAL[name]
            odds += sign * (np.log(factor) - ((value - mean) / std) ** 2 / 2)
    odds += np.log(3)  # power is by far the commoner delivery
    if abs(odds) < np.log(10):
        raise InputError(f"{label} could be linear power or amplitude. Say which with --units power or amplitude.")
    kind = "power" if odds > 0 else "amplitude"
    if abs(odds) < np.log(50):
        warn("%s is read as linear %s, judged from its values alone. --units settles it.", label, kind)
    return kind
