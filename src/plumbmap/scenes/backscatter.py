"""From stored radar values to decibels, leaving out what no radar measured."""

import math

import numpy as np
from scipy import ndimage

DB_PER_DECADE = {"power": 10, "amplitude": 20}
COMMON_FILL = (-32768, -32767, -9999, -999, -99, 99, 255, 999, 9999, 32767, 65535)
"""Values that programs write for "no data", often without declaring them."""
LEAST_POSITIVE_FILL = min(value for value in COMMON_FILL if value > 0)

LOWEST_DB = -90.0
HIGHEST_DB = 60.0
"""Beyond these lies no measurement: the noise floor is near -25 dB, and a large ship reaches about 40."""
LOWEST_LINEAR = -0.5
"""Noise removal leaves values a little below 0 on calm water. Anything lower than this is fill."""
DARKEST_LINEAR = 1e-6

CO_NOISE_DB = -35.0
CROSS_NOISE_DB = -40.0
"""The calmest water seen in OPERA scenes has a median of -31 dB in both polarisations. Border noise lies below."""
NOISE_PATCH_PX = 7
NOISE_SHARE = 0.7
NOISE_RIM_DB = 5.0
NOISE_REACH_PX = NOISE_PATCH_PX - 1


def to_decibels(values: np.ndarray, storage: str, *, co_polarised: bool) -> None:
    """Convert in place from ``storage`` ("db", "power" or "amplitude"). Fill and border noise become NaN."""
    if storage in DB_PER_DECADE:
        below_zero = _linear_to_decibels(values, DB_PER_DECADE[storage])
    else:
        below_zero = None
        np.copyto(values, np.nan, where=(values < LOWEST_DB) | (values > HIGHEST_DB))
    limit = CO_NOISE_DB if co_polarised else CROSS_NOISE_DB
    dark = values < limit
    if below_zero is not None:
        dark &= ~below_zero  # those are calm water
    if _has_a_patch(dark):
        np.copyto(values, np.nan, where=_noise(values, dark) & (values < limit + NOISE_RIM_DB))


def _linear_to_decibels(values: np.ndarray, per_decade: int) -> np.ndarray | None:
    """Returns where the values were below 0. Their range is looked at first, which spares most tiles every test."""
    below_zero = None
    if np.fmin.reduce(values, None, initial=np.inf) < DARKEST_LINEAR:
        below_zero = values < 0
        np.copyto(values, np.nan, where=(values == 0) | (values < LOWEST_LINEAR))
        np.maximum(values, DARKEST_LINEAR, out=values)
    if np.fmax.reduce(values, None, initial=0) >= LEAST_POSITIVE_FILL:
        large = values >= LEAST_POSITIVE_FILL
        found = values[large]
        values[large] = np.where(np.isin(found, COMMON_FILL) | (found > 10 ** (HIGHEST_DB / 10)), np.nan, found)
    np.log(values, out=values)  # without AVX-512, NumPy's log10 takes three times as long
    values *= per_decade / math.log(10)
    return below_zero


def _has_a_patch(dark: np.ndarray) -> bool:
    """A quick test that spares most tiles the filters: are any three by two pixels all dark?"""
    if not dark.any():
        return False
    pairs = dark[..., 1:] & dark[..., :-1]
    return bool((pairs[..., 2:, :] & pairs[..., 1:-1, :] & pairs[..., :-2, :]).any())


def _noise(values: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """The patches in which most valid pixels are dark. Single dark pixels are only speckle."""
    dark_share = ndimage.uniform_filter(dark.astype(np.float32), NOISE_PATCH_PX, axes=(-2, -1))
    valid_share = ndimage.uniform_filter(np.isfinite(values).astype(np.float32), NOISE_PATCH_PX, axes=(-2, -1))
    centres = dark & (dark_share > NOISE_SHARE * valid_share + 1e-4)
    return ndimage.maximum_filter(centres, NOISE_PATCH_PX, axes=(-2, -1))
