"""Sentinel-1 as other ground and other processing chains would give it.

Images are ``(VV or VH, row, col)`` in decibels, with NaN for no data.
"""

from functools import cache

import numpy as np
from scipy import ndimage

CROP_PX = 192
FIELD_PX = 640
"""Random fields are made once at this size, and crops are cut from them."""
CHIP_FLOORS_DB = np.array([-23, -28], np.float32)[:, None, None]
"""The labelled chips are clipped here."""
LEAST_POWER = 1e-5
NOISIER_SHARE = 0.08
DARKEST_WATER_VH_DB = -32
"""Water returns almost no VH, so its level is the sensor's noise, with more or less of that subtracted."""
WATER_RATIO_DB = (2, 17)
"""VV over VH, from a calm to a strong wind."""
BRIGHTEST_WATER_VV_DB = -11
PLAIN_VH_DB = (-26.5, -20)
FALLOW_VH_DB = (-24.5, -20)
PLAIN_RATIO_DB = (6, 11.5)
DARKEST_PLAIN_VV_DB = -18
"""Dunes and salt pans are darker still, but then nothing in one image tells them from calm water."""


def power(decibels: np.ndarray) -> np.ndarray:
    return np.exp(decibels * np.float32(np.log(10) / 10))


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, LEAST_POWER))


def bands(vv: float, vh: float) -> np.ndarray:
    return np.array([vv, vh], np.float32)[:, None, None]


def level_of(image: np.ndarray) -> np.ndarray:
    """Each band's median."""
    return np.median(np.nan_to_num(image[:, ::8, ::8], nan=-15), axis=(1, 2), keepdims=True)


def _piece(field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    row, col = rng.integers(FIELD_PX - CROP_PX, size=2)
    down, across = rng.choice([-1, 1], 2)
    return field[row : row + CROP_PX, col : col + CROP_PX][::down, ::across]


@cache
def _speckle_field(looks: int, grain_px: float) -> np.ndarray:
    """The mean intensity of ``looks`` complex Gaussian fields, with mean 1."""
    fields = np.random.default_rng(looks).standard_normal((2 * looks, FIELD_PX, FIELD_PX), np.float32)
    intensity = np.square(ndimage.gaussian_filter(fields, grain_px, axes=(1, 2))).mean(0)
    return intensity / intensity.mean()


def speckle(rng: np.random.Generator, looks: tuple[int, ...] = (3, 4, 5, 8, 14)) -> np.ndarray:
    """A factor on the power of both bands."""
    field = _speckle_field(int(rng.choice(looks)), float(rng.choice([0.0, 0.5, 0.7, 1.0])))
    return np.stack([_piece(field, rng), _piece(field, rng)])


@cache
def _fractal_field(falloff: float, stretch: int, seed: int) -> np.ndarray:
    """Its amplitude falls as frequency to the power of ``falloff``. ``stretch`` draws its forms out along the rows."""
    frequency = np.hypot(np.fft.fftfreq(FIELD_PX)[:, None], stretch * np.fft.rfftfreq(FIELD_PX))
    noise = np.random.default_rng([seed, stretch, int(10 * falloff)]).standard_normal((FIELD_PX, FIELD_PX))
    return np.fft.irfft2(np.fft.rfft2(noise) / np.hypot(frequency, 1 / CROP_PX) ** falloff).astype(np.float32)


def fractal(rng: np.random.Generator, falloffs: tuple[float, ...] = (1.6, 2.0, 2.4), stretch: int = 1) -> np.ndarray:
    """A random surface of mean 0 and spread 1, rough at a falloff of 1.5 and smooth at 3."""
    piece = _piece(_fractal_field(float(rng.choice(falloffs)), stretch, int(rng.integers(12))), rng)
    return (piece - piece.mean()) / piece.std()


def less_noise(signal: np.ndarray, noise_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Speckled decibels from mean power. Subtracting the mean noise leaves its speckle, and so a long dark tail."""
    noise = power(noise_db)
    return decibels((signal + noise) * speckle(rng) - noise)


def open_water(rng: np.random.Generator, brightest_vh_db: float) -> np.ndarray:
    """Even, but for speckle, and for gusts and waves in VV."""
    # Bright water is drawn most often, since it is the hardest to tell.
    vh = DARKEST_WATER_VH_DB + max(brightest_vh_db - DARKEST_WATER_VH_DB, 0) * rng.random() ** 0.7
    vv = min(vh + rng.uniform(*WATER_RATIO_DB), BRIGHTEST_WATER_VV_DB - rng.uniform(0, 3))
    wind = fractal(rng, (2.4, 3.0), int(rng.choice([1, 3]))) * np.float32(rng.uniform(0, 1.5))
    waves = fractal(rng, (0.5,), 3) * np.float32(rng.uniform(0, 1.3))
    level = bands(vv, vh) + bands(1, 0.15) * (wind + waves if rng.random() < 0.5 else wind + waves.T)
    return less_noise(power(level), np.float32(vh + rng.uniform(-15, -4)), rng)


def dry_plain(land: np.ndarray, rng: np.random.Generator, vh_range: tuple[float, float] = PLAIN_VH_DB) -> np.ndarray:
    """Real land, darkened to smooth bare ground. Unlike water it is patchy, and both bands share the patches."""
    vh = rng.uniform(*vh_range)
    vv = max(vh + rng.uniform(*PLAIN_RATIO_DB), DARKEST_PLAIN_VV_DB)
    patches = fractal(rng, (1.3, 1.6, 2.0)) * np.float32(rng.uniform(0.4, 1.8))
    level = bands(vv, vh) + bands(rng.uniform(0.4, 1), 1) * patches
    texture = np.nan_to_num(land - level_of(land))
    if rng.random() < 0.3:
        return level + texture
    texture = ndimage.uniform_filter(texture, 3, axes=(1, 2)) * np.float32(rng.uniform(0.3, 1))
    return less_noise(power(level + texture), np.float32(rng.uniform(-36, -27)), rng)


def with_fallows(land: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real land, with straight-edged fields of bare dry soil."""
    rows, cols = np.indices(land.shape[1:], np.float32)
    turn = rng.uniform(0, np.pi)
    along = rows * np.cos(turn) + cols * np.sin(turn)
    across = cols * np.cos(turn) - rows * np.sin(turn) + along * rng.uniform(-0.3, 0.3)
    length, width = rng.uniform(15, 110, 2)
    is_bare = rng.random((8, 8)) < rng.uniform(0.2, 0.6)
    bare = is_bare[(along // length).astype(int) % 8, (across // width).astype(int) % 8]
    share = ndimage.gaussian_filter(bare.astype(np.float32), 0.7)
    return decibels(share * power(dry_plain(land, rng, FALLOW_VH_DB)) + (1 - share) * power(land))


def with_town(land: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real land, with quarters of bright buildings. Water beside them must not pass for the shadow of a hill."""
    is_built = fractal(rng) > rng.uniform(-0.5, 0.8)
    walls = fractal(rng, (0.8, 1.1)) * np.float32(rng.uniform(2, 4)) + np.float32(rng.uniform(3, 9))
    return land + bands(1, rng.uniform(0.5, 1)) * walls * is_built


def _gullies(rng: np.random.Generator) -> np.ndarray:
    """How they light a hillside, with a spread of 1: softly, or as spurs with a lit and a shaded face."""
    if rng.random() < 0.4:
        return fractal(rng, (1.3, 1.6), int(rng.choice([1, 3, 6])))
    heights = np.abs(fractal(rng, (2.0, 2.4), int(rng.choice([2, 3, 6]))))
    slope = ndimage.gaussian_filter(heights, rng.uniform(1, 4), order=(1, 0))
    return slope / slope.std()


def on_hills(land: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real land on slopes: bright toward the sensor, and away from it fading down to the noise."""
    ridges = fractal(rng, (2.4, 3.0))
    if rng.random() < 0.6:  # sharp crests, with a lit and a shaded side
        ridges = np.tanh(ridges * np.float32(rng.uniform(1, 8))) * 1.3
    lighting = ridges * np.float32(rng.uniform(3, 11)) + _gullies(rng) * np.float32(rng.uniform(2, 6))
    lighting = np.minimum(lighting + np.float32(rng.uniform(-9, 1)), np.float32(rng.uniform(7, 13)))
    lighting = ndimage.rotate(lighting, rng.uniform(0, 360), reshape=False, order=1, mode="mirror")
    vh_noise = rng.uniform(-30, -22)
    noise = bands(vh_noise + rng.uniform(0, 5), vh_noise)
    return decibels(power(land + lighting) + power(noise) * speckle(rng))


def unclipped(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The dark tail that the chips lost, put back by simulation."""
    tail = np.abs(decibels(speckle(rng))) * np.float32(rng.uniform(0.7, 2))
    return image - tail * (image <= CHIP_FLOORS_DB)


def filtered(image: np.ndarray, size: int, *, in_decibels: bool = False) -> np.ndarray:
    """A boxcar speckle filter."""
    filled = np.where(np.isnan(image), level_of(image), image)
    if in_decibels:
        return ndimage.uniform_filter(filled, size, axes=(1, 2)) + 0 * image
    return decibels(ndimage.uniform_filter(power(filled), size, axes=(1, 2))) + 0 * image


def reprocessed(image: np.ndarray, rng: np.random.Generator, filtered_share: float) -> np.ndarray:
    """With another noise floor, number of looks or speckle filter."""
    if rng.random() < 0.1:
        image = decibels(power(image) + power(np.float32(rng.uniform(-32, -25))) * speckle(rng))
    choice = rng.random()
    if choice < NOISIER_SHARE:
        return image + decibels(speckle(rng, (5, 8, 14)))
    if choice < NOISIER_SHARE + filtered_share:
        size = int(rng.choice([3, 5, 5, 5, 7]))
        return filtered(image, size, in_decibels=rng.random() < 0.25)
    return image
