"""Earlier scenes as evidence: what is flood, what was water already, and where radar cannot tell.

Two questions are asked, and the logit of flood is the lower of their answers.

*Is there a flood here?* With p and q the network's probabilities of water now and before, the odds are those of
p (1 - q), times the likelihood ratio of the darkening around the pixel. A harvest darkens too, so that ratio is bounded
by the rarity of such changes on dry ground.

*Is this pixel part of it?* The network blurs a flood's edge, and the pixel's own darkening does not.

For both, darkening d is Gaussian with spread s, about 0 or about the darkening D that would bring the ground to the
level of the darkest ground nearby. The log likelihood ratio is D (d - D / 2) / s^2, summed over the bands.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from plumbmap.inference.filters import BLOCK_PX, block_means, blurred, dilated, from_blocks

SPECKLE_DB = 3.0
"""The spread of one pixel's darkening, between two scenes of four or five looks."""
LEAST_DARKENING_DB = 4.5
"""That is expected of a flood, in the band that decides."""
MOST_DARKENING_DB = 7.0
"""Powers add, so a pixel that is half flooded darkens by about half of this, however dark the water."""
NEARBY_BLOCKS = 2
DARKEST_BIAS_DB = 1.0
"""By so much the darkest of the blocks nearby is darker than their water."""
PIXEL_VOTE = 4.0
NEIGHBOUR_VOTE = 3.0
NETWORK_VOTE = 2.0
"""The most that a pixel's own darkening, a neighbour's, and the network say about its being part of a flood."""
NEIGHBOURS = 2.0
"""The independent looks that a pixel's neighbours are worth."""
MOST_EVIDENCE = 3.0
"""In logits: about one dry field in twenty darkens as a flood does."""
SEASON_RADIUS_BLOCKS = 10
SEASON_DB = 3.0
"""A block that darkens by so much more than the ground around it is left out of the season."""
BRIGHTENING_SHARE = 0.5
"""Of the brightening around, that dry ground is expected to share. Rain brightens soil, but not tarmac or a lake."""
LEAST_DRY_SHARE = 0.05
"""With no more dry ground than this around, half of its darkening is put down to the season."""
ALWAYS_DARK_DB = (-15.0, -23.0)
"""In VV alone, and in VH: open water can be within 3 dB of ground that is darker than this."""
SHORE_PX = 3
"""Likely water so near to sure water is part of it."""
HALO_PX = (2 * SEASON_RADIUS_BLOCKS + 4) * BLOCK_PX
NEAR_HALO_PX = (NEARBY_BLOCKS + 4) * BLOCK_PX
"""The reach of everything together, and that of `compared` alone."""
MARGIN = 0.05
"""In logits, to keep clear of a threshold."""
LARGEST_LOGIT = 20.0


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


class Pair(NamedTuple):
    """The scene, and the earlier ones as one. Levels are in decibels, and 0 where either has no data."""

    level_before: np.ndarray
    level_now: np.ndarray
    logit_before: np.ndarray
    logit_now: np.ndarray
    is_paired: np.ndarray

    @classmethod
    def of(cls, now: Observation, earlier: Sequence[Observation]) -> Pair:
        """Medians lean to the drier date, so that an earlier flood does not pass for normal water."""
        level_before = _median([date.decibels for date in earlier], lower=False)
        logit_before = _median([date.logit for date in earlier], lower=True)
        level_now = now.decibels
        is_paired = np.isfinite(level_before[0] - level_now[0])
        if not is_paired.all():
            level_before = np.where(is_paired, level_before, 0)
            level_now = np.where(is_paired, level_now, 0)
        return cls(level_before, level_now, _bounded(logit_before), _bounded(now.logit), is_paired)

    @property
    def odds(self) -> tuple[np.ndarray, np.ndarray]:
        """Of dry ground now, and of water before."""
        # Two passes may lie a pixel apart, which must not draw a flood along every bank.
        return np.exp(-self.logit_now), np.exp(dilated(self.logit_before))


def dry_ground(pair: Pair) -> np.ndarray:
    """For each block: the share of it that stayed dry, and then that times its darkening in each band."""
    odds_dry_now, odds_wet_before = pair.odds
    stayed_dry = np.square(odds_dry_now / (1 + odds_dry_now)) / (1 + odds_wet_before) * pair.is_paired
    darkening = pair.level_before - pair.level_now
    darkening *= stayed_dry
    return np.concatenate([block_means(stayed_dry)[None], block_means(darkening)])


def seasonal(dry: np.ndarray) -> np.ndarray:
    """The darkening that the `dry_ground` around shares: drier soil, another season, orbit or processing chain."""
    share = dry[0]
    total = dry[1:]

    def mean_of(kept: np.ndarray) -> np.ndarray:
        size = 2 * SEASON_RADIUS_BLOCKS + 1
        weight = np.hypot(ndimage.uniform_filter(share * kept, size), LEAST_DRY_SHARE * 3**0.5)
        return ndimage.uniform_filter(total * kept, size, axes=(1, 2)) / weight

    rough = mean_of(np.ones(share.shape, bool))
    is_usual = (total < share * (rough + SEASON_DB)).all(0)
    return mean_of(is_usual)


def compared(pair: Pair, season_blocks: np.ndarray, thresholds: Sequence[float]) -> Change:
    """``season_blocks`` are from `seasonal`. ``thresholds`` are the logits of the maximum, best and minimum extent."""
    _, best, sure = thresholds
    level_before, level_now, logit_before, logit_now, is_paired = pair
    odds_dry_now, odds_wet_before = pair.odds
    prior = -np.log(odds_dry_now + odds_wet_before + odds_dry_now * odds_wet_before)  # logit(p (1 - q))
    was_dry = 1 / (1 + odds_wet_before)

    season = from_blocks(season_blocks, is_paired.shape)
    if_dry = level_before - np.maximum(season, BRIGHTENING_SHARE * season * was_dry)
    evidence = _evidence(level_now, if_dry) * is_paired
    neighbours = NEIGHBOURS * blurred(np.clip(evidence, -NEIGHBOUR_VOTE, NEIGHBOUR_VOTE))
    # Water darkens too, when the wind drops.
    flood_here = dilated(prior + np.minimum(blurred(neighbours), MOST_EVIDENCE * was_dry))
    part_of_it = np.clip(evidence, -PIXEL_VOTE, PIXEL_VOTE) + neighbours + np.clip(prior, 0, NETWORK_VOTE)
    logit = _with_doubtful_shore(np.minimum(flood_here, part_of_it), thresholds)
    # Without an earlier view, water may be flood or normal, and so is possible flood at most.
    logit = np.where(is_paired, logit, np.minimum(prior, best - MARGIN))

    unflooded = is_paired & (logit < best)
    near_sure = logit_before >= sure
    for _ in range(SHORE_PX):
        near_sure = dilated(near_sure)
    looks_wet = np.minimum(logit_before, logit_now) >= best
    normal = unflooded & looks_wet & near_sure
    is_dark = _is_dark(level_before, level_now, unflooded)
    return Change(logit, normal, unflooded & (is_dark | looks_wet) & ~normal)


def _evidence(level: np.ndarray, if_dry: np.ndarray) -> np.ndarray:
    """Each pixel's log likelihood ratio of a flood, from its level and the level that it would have if dry."""
    darkest = ndimage.minimum_filter(block_means(level), 2 * NEARBY_BLOCKS + 1, axes=(1, 2))
    expected = if_dry - from_blocks(darkest + DARKEST_BIAS_DB, level.shape)
    np.clip(expected, 0, MOST_DARKENING_DB, out=expected)
    np.maximum(expected[-1], LEAST_DARKENING_DB, out=expected[-1])
    return (expected * (if_dry - level - expected / 2)).sum(0) / SPECKLE_DB**2


def _with_doubtful_shore(logit: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """The pixels on both sides of a flood's edge are part water, so they are possible flood, and never sure."""
    possible, best, sure = thresholds
    is_flood = logit >= best
    logit = np.where(dilated(is_flood), np.maximum(logit, min(possible + MARGIN, best - MARGIN)), logit)
    return np.where(dilated(~is_flood), np.minimum(logit, max(sure - MARGIN, best + MARGIN)), logit)


def _is_dark(before: np.ndarray, now: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Where the ``counted`` ground around is too dark, on both dates, for water to show."""
    limit = ALWAYS_DARK_DB[len(now) - 1]
    excesses = [blurred(block_means((date[-1] - limit) * counted)) for date in (before, now)]
    return from_blocks(np.maximum(*excesses), counted.shape) < 0


def _bounded(logit: np.ndarray) -> np.ndarray:
    """No data counts as dry."""
    bounded = np.clip(logit, -LARGEST_LOGIT, LARGEST_LOGIT)
    np.copyto(bounded, -LARGEST_LOGIT, where=np.isnan(logit))
    return bounded


def _median(dates: Sequence[np.ndarray], *, lower: bool) -> np.ndarray:
    """Of the dates that have data: the ``lower`` or else the higher of two in the middle.

    An insertion sort of whole arrays is ten times as quick as sorting each pixel.
    """
    first_of, last_of = (np.fmin, np.maximum) if lower else (np.fmax, np.minimum)  # NaN goes last
    ranked: list[np.ndarray] = []
    for date in dates:
        for place, held in enumerate(ranked):
            ranked[place] = first_of(held, date)
            date = last_of(held, date)
        ranked.append(date)
    median = ranked[0]
    for place in range(1, (len(ranked) + 1) // 2):
        median = np.where(np.isnan(ranked[2 * place]), median, ranked[place])
    return median
