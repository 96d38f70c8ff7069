"""How much a reading of radar values looks like real ground."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

USUAL_RATIO_DB = 6.5
"""How much brighter VV is than VH over land."""

GROUND = (
    (0.55, {"bright": (-4.5, 2.2), "range": (7.5, 2.0), "speckle": (1.7, 0.28), "ratio": (6.5, 0.9)}),  # land
    (0.15, {"bright": (-5.0, 3.0), "range": (15.0, 3.5), "speckle": (1.9, 0.45), "ratio": (6.8, 1.3)}),  # half water
    (0.04, {"bright": (-9.5, 2.0), "range": (7.5, 2.0), "speckle": (1.7, 0.3), "ratio": (8.7, 1.2)}),  # bare plain
    (0.05, {"bright": (-13.0, 3.0), "range": (5.0, 1.0), "speckle": (1.8, 0.3), "ratio": (11.5, 2.8)}),  # open water
    (0.02, {"bright": (-20.0, 4.0), "range": (8.0, 2.0), "speckle": (2.6, 0.45), "ratio": (4.0, 3.0)}),  # dead calm
    (0.13, {"bright": (-5.2, 2.0), "range": (5.8, 2.0), "speckle": (0.65, 0.28), "ratio": (6.6, 0.9)}),  # filtered land
    (0.04, {"bright": (-6.0, 3.0), "range": (14.0, 3.5), "speckle": (0.7, 0.3), "ratio": (6.8, 1.3)}),  # ... half water
    (0.02, {"bright": (-16.0, 4.5), "range": (3.0, 1.8), "speckle": (0.6, 0.3), "ratio": (9.5, 4.0)}),  # ... open water
)
"""Kinds of scene, with and without a speckle filter.

Each has its assumed share of all scenes, and the centre and spread of each figure in dB. Those are rounded from 5 km
chips of ten flood events (Sen1Floods11) and from OPERA scenes of California's land and sea.
"""
DEGREES_OF_FREEDOM = 8
"""Student's t, so that one odd figure cannot decide alone."""

RUN_PX = 16
SPECKLE_GROWTH = 0.42
"""Between 0, as speckle grows with brightness in stretched decibels, and 1, as it does in power and amplitude."""
CONTRAST_NEEDED = 1.3


def pooled(samples: Sequence[np.ndarray]) -> np.ndarray:
    """The finite values of several samples."""
    return np.concatenate([np.empty(0, np.float32), *(sample[np.isfinite(sample)] for sample in samples)])


def speckle(samples: Sequence[np.ndarray]) -> float | None:
    """The median difference between pixels two apart, which resampling has left independent."""
    steps = pooled([np.abs(sample[..., 2:] - sample[..., :-2]) for sample in samples])
    return float(np.median(steps)) if steps.size else None


def figures(co: Sequence[np.ndarray], cross: Sequence[np.ndarray]) -> dict[str, float]:
    """What describes a scene, from samples in dB of its co- and cross-polarised bands, of which one may be empty."""
    low, upper, high = np.quantile(pooled(co or cross), [0.25, 0.75, 0.98])
    found = {"bright": high if co else high + USUAL_RATIO_DB, "range": high - low}
    if (grain := speckle(co or cross)) is not None:
        found["speckle"] = grain
    if co and cross:
        found["ratio"] = upper - np.quantile(pooled(cross), 0.75)
    return found


def log_likelihood(found: dict[str, float]) -> float:
    """log sum_k share_k prod_f t((x_f - centre_kf) / spread_kf) / spread_kf, less a constant."""
    terms = []
    for share, typical in GROUND:
        centre, spread = np.transpose([typical[name] for name in found])
        distance = (np.array(list(found.values())) - centre) / spread
        densities = -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(distance**2 / DEGREES_OF_FREEDOM) - np.log(spread)
        terms.append(np.log(share) + densities.sum())
    return float(logsumexp(terms))


def log_odds_of_power(co: Sequence[np.ndarray], cross: Sequence[np.ndarray]) -> float:
    """Of power against amplitude, for samples of positive linear values."""
    as_power = figures([10 * np.log10(sample) for sample in co], [10 * np.log10(sample) for sample in cross])
    # Read as amplitude every figure is twice as large, which stretches the density by 2 for each.
    as_amplitude = {name: 2 * value for name, value in as_power.items()}
    return log_likelihood(as_power) - log_likelihood(as_amplitude) - len(as_power) * np.log(2)


def _runs(samples: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([s[..., : s.shape[-1] // RUN_PX * RUN_PX].reshape(-1, RUN_PX) for s in samples])


def skewness(samples: Sequence[np.ndarray]) -> float:
    """Mean of ((x - mean) / std)^3 within short runs; NaN if there are too few.

    Unfiltered speckle gives about 0.75 in power, 0.35 in amplitude, and 0 or less in decibels.
    """
    runs = _runs(samples)
    runs = runs[runs.std(axis=1) > 0]
    if len(runs) < RUN_PX:
        return np.nan
    standardised = (runs - runs.mean(axis=1, keepdims=True)) / runs.std(axis=1, keepdims=True)
    return float(np.mean(standardised**3))


def has_even_speckle(samples: Sequence[np.ndarray]) -> bool:
    """Whether positive values behave as rescaled decibels do.

    Speckle multiplies, so in power and amplitude it grows in step with brightness. In decibels it does not grow.
    """
    runs = _runs(samples)
    steps = np.abs(runs[:, 2:] - runs[:, :-2])
    usable = np.isfinite(steps).sum(axis=1) >= RUN_PX / 2
    if usable.sum() < RUN_PX:
        return False
    level = np.nanmean(runs[usable], axis=1)
    grain = np.nanmean(steps[usable], axis=1)
    dark = level <= np.quantile(level, 0.15)
    bright = level >= np.quantile(level, 0.7)
    contrast = np.median(level[bright]) / np.median(level[dark])
    growth = np.median(grain[bright]) / max(np.median(grain[dark]), 1e-12)
    return bool(contrast > CONTRAST_NEEDED and growth < contrast**SPECKLE_GROWTH)
