"""Earlier scenes as evidence: what is flood, what was water already, and where radar cannot tell.

With p and q the probabilities of water now and before, and d the darkening since then,

    logit P(flood) = logit(p (1 - q)) + log [likelihood of d if flooded / likelihood of d if not]

In each band d is Gaussian with spread s, about 0 or about the darkening D that a flood brings there, so the last term
is D (d - D / 2) / s^2. D is taken from the darkest change nearby, so a flood's edge lies between land and water at
any contrast. The constants were chosen on floods that were put into real series by program.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, special

SPECKLE_DB = 3.0
"""The spread of one pixel's darkening."""
LEAST_DARKENING_DB = 7.0
"""That is expected of a flood, in the band that decides."""
NEARBY_SIGMA_PX = 1.5
NEARBY_PX = 4
USUAL_OF_MOST = 0.7
"""A flood's usual darkening, as a share of the most that is seen nearby."""
MOST_EVIDENCE = 4.0
"""Of one pixel, in logits; and of all for a flood, since a harvest darkens too."""
MOST_COUNTER_EVIDENCE = 8.0
NEIGHBOURS_SIGMA_PX = 1.0
NEIGHBOUR_VOTE = 3.0
"""The most that a neighbour says, in logits, so that strong evidence does not spill over the flood's edge."""
SEASON_RADIUS_PX = 40
LEAST_DRY_SHARE = 0.05
"""With no more dry ground than this around, half of its darkening is put down to the season."""
ALWAYS_DARK_DB = (-15.0, -23.0)
"""In VV alone, and in VH: open water can be within 3 dB of ground that is darker than this."""
DARK_SIGMA_PX = 3.0
SHORE_PX = 3
"""Likely water so near to sure water is part of it."""
HALO_PX = 2 * SEASON_RADIUS_PX + 32
JUST_BELOW = 0.05
"""In logits."""


class Observation(NamedTuple):
    """One date. Both arrays are NaN where it has no data."""

    decibels: np.ndarray
    """VV and perhaps VH. The last band decides, since wind brightens water far less in VH."""
    logit: np.ndarray
    """Of water, calibrated."""


class Change(NamedTuple):
    """What became of each pixel."""

    logit: np.ndarray
    """Of flood."""
    normal: np.ndarray
    always_dark: np.ndarray


def compared(now: Observation, earlier: Sequence[Observation], thresholds: Sequence[float]) -> Change:
    """``thresholds`` are the logits of the maximum, best and minimum extent."""
    possible, best, sure = thresholds
    # Medians, which lean to the drier date, so that an earlier flood does not pass for normal water.
    level_before = -_lower_median([-date.decibels for date in earlier])
    logit_before = np.nan_to_num(_lower_median([date.logit for date in earlier]), nan=-np.inf)
    logit_now = np.nan_to_num(now.logit, nan=-np.inf)
    darkening = level_before - now.decibels
    is_paired = np.isfinite(darkening[0])
    # Two passes may lie a pixel apart, which must not draw a flood along every bank.
    was_dry = special.expit(-ndimage.maximum_filter(logit_before, 3))
    prior = special.logit(np.clip(special.expit(logit_now) * was_dry, 1e-7, 1 - 1e-6))

    logit = logit_now
    for _ in range(2):  # the second time, without the floods that only darkening shows
        stayed_dry = np.square(special.expit(-logit)) * was_dry * is_paired
        beyond_season = [band - _seasonal(np.nan_to_num(band), stayed_dry) for band in darkening]
        # Water darkens too, when the wind drops.
        logit = prior + np.minimum(_evidence(beyond_season), MOST_EVIDENCE * np.sqrt(was_dry))
    # Without an earlier view, water may be flood or normal, and so is possible flood at most.
    logit = np.where(is_paired, logit, np.minimum(prior, best - JUST_BELOW))

    unflooded = is_paired & (logit < best)
    near_sure = ndimage.maximum_filter(logit_before >= sure, 2 * SHORE_PX + 1)
    normal = unflooded & (logit_before >= best) & near_sure & (logit_now >= possible)
    levels = [_smoothed(np.where(unflooded, date[-1], np.nan), DARK_SIGMA_PX) for date in (level_before, now.decibels)]
    is_dark = np.maximum(*levels) < ALWAYS_DARK_DB[len(darkening) - 1]
    looks_wet = np.minimum(logit_before, logit_now) >= best
    return Change(logit, normal, unflooded & (is_dark | looks_wet) & ~normal)


def _evidence(darkening: Sequence[np.ndarray]) -> np.ndarray:
    """The log likelihood ratio of a flood, from the darkening of each band."""
    total = np.zeros_like(darkening[0])
    for band in darkening:
        nearby = ndimage.maximum_filter(_smoothed(band, NEARBY_SIGMA_PX), 2 * NEARBY_PX + 1)
        expected = np.maximum(USUAL_OF_MOST * nearby, LEAST_DARKENING_DB if band is darkening[-1] else 0)
        total += expected * (band - expected / 2) / SPECKLE_DB**2
    own = np.clip(np.nan_to_num(total) / 2, -MOST_EVIDENCE, MOST_EVIDENCE)
    neighbours = _smoothed(np.clip(total, -NEIGHBOUR_VOTE, NEIGHBOUR_VOTE), NEIGHBOURS_SIGMA_PX)
    return np.maximum(own + 2 * neighbours, -MOST_COUNTER_EVIDENCE)


def _seasonal(darkening: np.ndarray, stayed_dry: np.ndarray) -> np.ndarray:
    """The darkening that the dry ground around shares: drier soil, another season, orbit or processing chain.

    Brightening is left in. Rain does not brighten a lake, which would then seem to have darkened.
    """
    size = 2 * SEASON_RADIUS_PX + 1
    total = ndimage.uniform_filter(darkening * stayed_dry, size)
    share = ndimage.uniform_filter(stayed_dry, size)
    return np.maximum(total / np.hypot(share, LEAST_DRY_SHARE * np.sqrt(3)), 0)


def _lower_median(dates: Sequence[np.ndarray]) -> np.ndarray:
    return torch.from_numpy(np.stack(dates)).nanmedian(0).values.numpy()


def _smoothed(values: np.ndarray, sigma_px: float) -> np.ndarray:
    """A Gaussian mean of the valid neighbours, and 0 without any."""
    valid = np.isfinite(values)
    total = ndimage.gaussian_filter(np.where(valid, values, 0), sigma_px, truncate=3)
    share = ndimage.gaussian_filter(valid.astype(np.float32), sigma_px, truncate=3)
    return total / np.maximum(share, 1e-6)
