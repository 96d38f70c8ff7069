"""Training crops of Sentinel-1 as other ground and other processing chains would give them.

Images are ``(VV or VH, row, col)`` in decibels, with NaN for no data. Labels are 0 land, 1 water and 255 unknown.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from plumbmap.models.levelling import gain_of

CROP_PX = 192
UNKNOWN = 255
CHIP_FLOORS_DB = np.array([-23, -28], np.float32)[:, None, None]
"""The labelled chips are clipped here."""
LEAST_POWER = 1e-5
GAIN_STD_DB = 0.7
"""What levelling leaves of a chain's gain."""
OPEN_WATER_VH_DB = (-32, -25.5)
"""Water returns almost no VH, so this is the sensor's noise, with more or less of it subtracted."""
OPEN_WATER_RATIO_DB = (2, 17)
"""VV over VH, from a calm to a strong wind."""
SMOOTH_GROUND_VH_DB = (-26.5, -19)
SMOOTH_GROUND_RATIO_DB = (5.5, 11.5)
SMOOTH_GROUND_DARKEST_VV_DB = -17.5
"""Dunes and salt pans are darker still, but then nothing in one image tells them from calm water."""
SPECKLE_PX = 384


class Chip(NamedTuple):
    """A labelled image. ``group`` is its flood or its site."""

    image: np.ndarray
    labels: np.ndarray
    group: str
    clean: bool


def power(decibels: np.ndarray) -> np.ndarray:
    return np.exp(decibels * np.float32(np.log(10) / 10))


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, LEAST_POWER))


def levelled(image: np.ndarray) -> np.ndarray:
    """As the model reads it, if it is a whole scene."""
    return image - gain_of(image[:, None])


def coarser(chip: Chip, factor: int) -> Chip:
    """The chip with larger pixels, averaged in power."""
    side = chip.labels.shape[0] // factor
    kept = slice(side * factor)
    blocks = power(chip.image[:, kept, kept].astype(np.float32)).reshape(2, side, factor, side, factor)
    middles = slice(factor // 2, side * factor, factor)
    return chip._replace(image=decibels(blocks.mean((2, 4))).astype(np.float16), labels=chip.labels[middles, middles])


@cache
def _speckle_field(looks: int, grain_px: float) -> np.ndarray:
    """The mean intensity of ``looks`` complex Gaussian fields, with mean 1."""
    fields = np.random.default_rng(looks).standard_normal((2 * looks, SPECKLE_PX, SPECKLE_PX), np.float32)
    intensity = np.square(ndimage.gaussian_filter(fields, grain_px, axes=(1, 2))).mean(0)
    return intensity / intensity.mean()


def speckle(rng: np.random.Generator, looks: tuple[int, ...] = (3, 4, 5, 8, 14)) -> np.ndarray:
    """A factor on the power of both bands."""
    field = _speckle_field(int(rng.choice(looks)), float(rng.choice([0.0, 0.5, 0.7, 1.0])))
    corners = rng.integers(SPECKLE_PX - CROP_PX, size=(2, 2))
    return np.stack([field[row : row + CROP_PX, col : col + CROP_PX] for row, col in corners])


def swell(rng: np.random.Generator) -> np.ndarray:
    """A smooth random surface of about unit spread."""
    knots = int(rng.choice([3, 5, 9, 17]))
    distance = np.abs(np.linspace(0, knots - 1, CROP_PX)[:, None] - np.arange(knots))
    basis = np.exp(-np.square(distance))
    return (basis @ rng.standard_normal((knots, knots)) @ basis.T).astype(np.float32)


def open_water(rng: np.random.Generator, brightest_vh_db: float) -> np.ndarray:
    """Speckle over the noise floor, with wind in VV."""
    vh = rng.uniform(OPEN_WATER_VH_DB[0], np.clip(brightest_vh_db, *OPEN_WATER_VH_DB))
    vv = min(vh + rng.uniform(*OPEN_WATER_RATIO_DB), -11)
    wind = swell(rng) * rng.uniform(0, 1.5)
    level = np.stack([vv + wind, vh + wind / 5])
    # Subtracting the mean noise leaves its speckle, and so a long dark tail.
    subtracted = np.array([0, rng.uniform(0, 0.6)], np.float32)[:, None, None]
    return level + decibels((1 + subtracted) * speckle(rng) - subtracted)


def smooth_ground(land: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real land, darkened and flattened to a dry plain."""
    vh = rng.uniform(*SMOOTH_GROUND_VH_DB)
    vv = max(vh + rng.uniform(*SMOOTH_GROUND_RATIO_DB), SMOOTH_GROUND_DARKEST_VV_DB)
    level = np.array([vv, vh], np.float32)[:, None, None]
    texture = np.nan_to_num(land - level_of(land))
    if rng.random() < 0.3:
        return level + texture
    texture = ndimage.uniform_filter(texture, 3, axes=(1, 2)) * np.float32(rng.uniform(0.4, 1.1))
    return level + texture + decibels(speckle(rng))


def on_hills(land: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real land on slopes: bright toward the sensor, and away from it fading down to the noise."""
    gullies = ndimage.gaussian_filter(rng.standard_normal(land.shape[1:], np.float32), rng.uniform(1.5, 7, 2))
    lighting = swell(rng) * rng.uniform(3, 7) + gullies / gullies.std() * rng.uniform(1.5, 3) + rng.uniform(-4, 1)
    vh_noise = rng.uniform(-30, -25)
    noise = np.array([vh_noise + rng.uniform(1, 5), vh_noise], np.float32)[:, None, None]
    return decibels(power(land + np.minimum(lighting, 10)) + power(noise) * speckle(rng))


def level_of(image: np.ndarray) -> np.ndarray:
    """Each band's median."""
    return np.median(np.nan_to_num(image[:, ::8, ::8], nan=-15), axis=(1, 2), keepdims=True)


def unclipped(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The dark tail that the chips lost, put back by simulation."""
    tail = np.abs(decibels(speckle(rng))) * np.float32(rng.uniform(0.7, 2))
    return image - tail * (image <= CHIP_FLOORS_DB)


def reprocessed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With another noise floor, number of looks or speckle filter."""
    if rng.random() < 0.1:
        image = decibels(power(image) + power(np.float32(rng.uniform(-32, -26))) * speckle(rng))
    choice = rng.random()
    if choice < 0.1:
        return image + decibels(speckle(rng, (5, 8, 14)))
    if choice < 0.42:
        size = int(rng.choice([3, 5, 5, 7]))
        filled = np.where(np.isnan(image), level_of(image), image)
        if rng.random() < 0.3:
            return ndimage.uniform_filter(filled, size, axes=(1, 2)) + 0 * image
        return decibels(ndimage.uniform_filter(power(filled), size, axes=(1, 2))) + 0 * image
    return image


def cropped(chip: Chip, rng: np.random.Generator) -> Chip:
    """A flipped and turned crop. A chip that is too small is mirrored, and may then be given a rim of no data."""
    side = len(chip.labels)
    image = chip.image
    labels = chip.labels
    if side < CROP_PX:
        image = np.pad(image, ((0, 0), (0, side), (0, side)), "symmetric")
        labels = np.pad(labels, (0, side), "symmetric")
    rows, cols = (slice(start, start + CROP_PX) for start in rng.integers(len(labels) - CROP_PX + 1, size=2))
    down, across = rng.choice([-1, 1], 2)
    image = image[:, rows, cols][:, ::down, ::across]
    labels = labels[rows, cols][::down, ::across]
    if rng.random() < 0.5:
        image = image.transpose(0, 2, 1)
        labels = labels.T
    return chip._replace(image=image.astype(np.float32, order="C"), labels=labels.copy())


@dataclass
class Simulator:
    """Draws crops from labelled floods, from sites that never change, and from mixtures with simulated ground."""

    floods: list[Chip]
    sites: list[Chip]

    def __post_init__(self) -> None:
        water = np.array([np.mean(chip.labels == 1) for chip in self.floods])
        self.dry = [chip for chip, share in zip(self.floods, water) if share < 0.005 and chip.clean]
        self.coarse = [(coarser(chip, 2), coarser(chip, 3)) for chip in self.floods]
        self.gains = [gain_of(chip.image[:, None]) for chip in self.floods]
        chances = (0.15 + np.sqrt(water)) * [1.5 if chip.clean else 1 for chip in self.floods]
        self.chances = chances / chances.sum()

    def __call__(self, rng: np.random.Generator) -> Chip:
        kinds = [self._flood, self._site, self._plain, self._sea, self._hills]
        kind = rng.choice(len(kinds), p=[0.77, 0.05, 0.095, 0.045, 0.04])
        crop = kinds[kind](rng)
        image = reprocessed(crop.image, rng)
        if kind > 0 and rng.random() < 0.5:  # a scene of its own, and otherwise a part of a larger one
            image = levelled(image)
        if rng.random() < 0.08:
            image[:, swell(rng) > 0.8] = np.nan
        return crop._replace(image=image)

    def _flood(self, rng: np.random.Generator) -> Chip:
        index = rng.choice(len(self.floods), p=self.chances)
        crop = cropped(self.coarse[index][rng.integers(2)] if rng.random() < 0.2 else self.floods[index], rng)
        image = unclipped(crop.image, rng) if rng.random() < 0.5 else crop.image
        image += rng.normal(-self.gains[index], GAIN_STD_DB) + rng.normal(0, 0.3, (2, 1, 1)).astype(np.float32)
        crop = crop._replace(image=image)
        return _flooded(crop, rng) if rng.random() < 0.04 else crop

    def _site(self, rng: np.random.Generator) -> Chip:
        crop = cropped(self.sites[rng.integers(len(self.sites))], rng)
        crop = crop._replace(image=crop.image + np.float32(rng.normal(0, GAIN_STD_DB)))
        return _flooded(crop, rng) if rng.random() < 0.3 else crop

    def _plain(self, rng: np.random.Generator) -> Chip:
        crop = cropped(self.dry[rng.integers(len(self.dry))], rng)
        plain = smooth_ground(crop.image, rng) + 0 * crop.image
        if rng.random() < 0.25:  # beside fields or a town
            plain += (crop.image - plain) * np.clip(swell(rng) * rng.uniform(1, 6) - 1, 0, 1)
        crop = crop._replace(image=plain, labels=np.where(crop.labels == 0, 0, UNKNOWN).astype(np.uint8))
        return _flooded(crop, rng) if rng.random() < 0.3 else crop

    def _hills(self, rng: np.random.Generator) -> Chip:
        crop = cropped(self.dry[rng.integers(len(self.dry))], rng)
        crop = crop._replace(image=on_hills(crop.image, rng), labels=np.where(crop.labels == 1, UNKNOWN, crop.labels))
        return _flooded(crop, rng) if rng.random() < 0.25 else crop

    def _sea(self, rng: np.random.Generator) -> Chip:
        return Chip(open_water(rng, 0), np.ones((CROP_PX, CROP_PX), np.uint8), "sea", True)


def _flooded(crop: Chip, rng: np.random.Generator) -> Chip:
    """With open water, at least 4 dB darker in VH than the ground, in a random shape."""
    wet = swell(rng) + 0.4 * swell(rng) > rng.uniform(-0.3, 1)
    water = open_water(rng, level_of(crop.image)[1].item() - 4)
    return crop._replace(image=np.where(wet, water, crop.image), labels=np.where(wet, np.uint8(1), crop.labels))
