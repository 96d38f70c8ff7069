"""The starter model's training crops: labelled floods, sites that never change, and mixtures with simulated ground.

Labels are 0 land, 1 water and 255 unknown. Every kind of crop passes through the same clipping and filters, so that
these say nothing about its labels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from backscatter import (
    CHIP_FLOORS_DB,
    CROP_PX,
    decibels,
    dry_plain,
    fractal,
    level_of,
    on_hills,
    open_water,
    power,
    reprocessed,
    unclipped,
    with_fallows,
    with_town,
)
from scipy import ndimage

from plumbmap.models.levelling import gain_of

UNKNOWN = 255
GAIN_STD_DB = 0.7
"""What levelling leaves of a chain's gain."""
BRIGHTEST_LAKE_VH_DB = -22
BRIGHTEST_SEA_VH_DB = -26
"""Without a shore in sight, brighter water cannot be told from a plain."""
LEAST_SHORE_CONTRAST_DB = 5
SHORE_LAND_SHARES = (0.1, 0.6)
SHALLOWS_PX = (2, 14)
"""At the shore, water returns such a share of the land's power, which falls by a factor of e over such a width."""
WARPED_SHARE = 0.5
LOG_SCALES = (-0.35, 0.45)
LOG_STRETCH_STD = 0.08
WARP_RIM = 0.12
"""No warped crop has its centre within this share of the chip's edge."""
FROM_CENTRE = np.indices((CROP_PX, CROP_PX)).reshape(2, -1) - CROP_PX / 2


class Chip(NamedTuple):
    """A labelled image. ``group`` is its flood or its site."""

    image: np.ndarray
    labels: np.ndarray
    group: str
    clean: bool


def levelled(image: np.ndarray) -> np.ndarray:
    """As the model reads it, if it is a whole scene."""
    return image - gain_of(image[:, None])


def brightest_beside(land: np.ndarray) -> float:
    """The VH of the brightest water that shows against this land."""
    return min(level_of(land)[1].item() - LEAST_SHORE_CONTRAST_DB, BRIGHTEST_LAKE_VH_DB)


def coarser(chip: Chip, factor: int) -> Chip:
    """The chip with larger pixels, averaged in power."""
    side = chip.labels.shape[0] // factor
    kept = slice(side * factor)
    blocks = power(chip.image[:, kept, kept].astype(np.float32)).reshape(2, side, factor, side, factor)
    middles = slice(factor // 2, side * factor, factor)
    return chip._replace(image=decibels(blocks.mean((2, 4))).astype(np.float16), labels=chip.labels[middles, middles])


def cropped(chip: Chip, rng: np.random.Generator) -> Chip:
    """A flipped and turned crop. A chip that is too small is mirrored."""
    side = len(chip.labels)
    image = chip.image
    labels = chip.labels
    if side < CROP_PX:
        image = np.pad(image, ((0, 0), (0, side), (0, side)), "symmetric")
        labels = np.pad(labels, (0, side), "symmetric")
    # Starts beyond the chip are drawn back in, or its edges would hardly be seen.
    room = len(labels) - CROP_PX
    starts = rng.integers(-room // 6, room + room // 6 + 1, size=2).clip(0, room)
    rows, cols = (slice(start, start + CROP_PX) for start in starts)
    down, across = rng.choice([-1, 1], 2)
    image = image[:, rows, cols][:, ::down, ::across]
    labels = labels[rows, cols][::down, ::across]
    if rng.random() < 0.5:
        image = image.transpose(0, 2, 1)
        labels = labels.T
    return chip._replace(image=image.astype(np.float32, order="C"), labels=labels.copy())


def warped(chip: Chip, rng: np.random.Generator) -> Chip:
    """A crop at any angle and at another scale. It takes the nearest pixels, which keeps the speckle's contrast."""
    side = len(chip.labels)
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    scales = np.exp(rng.uniform(*LOG_SCALES) + rng.normal(0, LOG_STRETCH_STD, 2)) * [1, rng.choice([-1, 1])]
    centre = rng.uniform(WARP_RIM * side, (1 - WARP_RIM) * side, (2, 1))
    places = np.abs((rotation * scales) @ FROM_CENTRE + centre).astype(np.int32)
    rows, cols = np.abs(side - 1 - np.abs(side - 1 - places))  # mirrored at the chip's edges
    pixels = (rows * side + cols).reshape(CROP_PX, CROP_PX)
    image = chip.image.reshape(2, -1).take(pixels, axis=1)
    return chip._replace(image=image.astype(np.float32), labels=chip.labels.take(pixels))


@dataclass
class Simulator:
    """Draws crops, each of a kind in ``shares``."""

    floods: list[Chip]
    sites: list[Chip]
    shares: dict[str, float]
    filtered_share: float

    def __post_init__(self) -> None:
        water = np.array([np.mean(chip.labels == 1) for chip in self.floods])
        self.dry = [chip for chip, share in zip(self.floods, water) if share < 0.005 and chip.clean]
        self.shores = [chip for chip, share in zip(self.floods, water) if 0.1 < share < 0.8]
        self.coarse = [(coarser(chip, 2), coarser(chip, 3)) for chip in self.floods]
        self.gains = [gain_of(chip.image[:, None]) for chip in self.floods]
        chances = (0.15 + np.sqrt(water)) * [1.5 if chip.clean else 1 for chip in self.floods]
        self.chances = chances / chances.sum()

    def __call__(self, rng: np.random.Generator) -> Chip:
        kind = rng.choice(list(self.shares), p=list(self.shares.values()))
        crop = getattr(self, f"_{kind}")(rng)
        image = crop.image
        if kind != "flood" and rng.random() < 0.4:
            image = np.maximum(image, CHIP_FLOORS_DB + np.float32(rng.normal(0, GAIN_STD_DB)))
        image = reprocessed(image, rng, self.filtered_share)
        if kind != "flood" and rng.random() < 0.5:  # a scene of its own, and otherwise a part of a larger one
            image = levelled(image)
        if rng.random() < 0.05:
            image[:, fractal(rng, (3.0,)) > 0.8] = np.nan
        if rng.random() < (0.03 if kind == "flood" else 0.2):  # a small scene
            rows, cols = rng.integers(CROP_PX // 3, CROP_PX, size=2)
            image[:, rows:] = image[:, :, cols:] = np.nan
        return crop._replace(image=image)

    def _flood(self, rng: np.random.Generator) -> Chip:
        index = rng.choice(len(self.floods), p=self.chances)
        chip = self.coarse[index][rng.integers(2)] if rng.random() < 0.2 else self.floods[index]
        crop = warped(chip, rng) if rng.random() < WARPED_SHARE else cropped(chip, rng)
        image = unclipped(crop.image, rng) if rng.random() < 0.5 else crop.image
        image += rng.normal(-self.gains[index], GAIN_STD_DB) + rng.normal(0, 0.3, (2, 1, 1)).astype(np.float32)
        return crop._replace(image=image)

    def _land(self, rng: np.random.Generator) -> Chip:
        crop = cropped(self.dry[rng.integers(len(self.dry))], rng)
        return crop._replace(labels=np.where(crop.labels == 0, 0, UNKNOWN).astype(np.uint8))

    def _lake(self, rng: np.random.Generator) -> Chip:
        return self._with_water(self._land(rng), rng, 1)

    def _town(self, rng: np.random.Generator) -> Chip:
        crop = self._land(rng)
        return self._with_water(crop._replace(image=with_town(crop.image, rng)), rng, 0.85)

    def _shallows(self, rng: np.random.Generator) -> Chip:
        """Water that fades into its shore, through plants or surf. A soft edge must not pass for a hill's shadow."""
        crop = self._land(rng)
        land = with_town(crop.image, rng) if rng.random() < 0.3 else crop.image
        is_water = fractal(rng, (2.4, 3.0)) > rng.uniform(-0.8, 0.6)
        from_shore = ndimage.distance_transform_edt(is_water).astype(np.float32)
        width = rng.uniform(*SHALLOWS_PX) * np.exp(0.5 * fractal(rng))
        land_share = np.where(is_water, rng.uniform(*SHORE_LAND_SHARES) * np.exp(-from_shore / width), 1)
        land_share = ndimage.gaussian_filter(land_share, 0.6)
        water = open_water(rng, brightest_beside(crop.image))
        shore = np.where(is_water, crop.image, land)
        image = decibels((1 - land_share) * power(water) + land_share * power(shore))
        return crop._replace(image=image, labels=np.where(is_water, np.uint8(1), crop.labels))

    def _site(self, rng: np.random.Generator) -> Chip:
        crop = cropped(self.sites[rng.integers(len(self.sites))], rng)
        crop = crop._replace(image=crop.image + np.float32(rng.normal(0, GAIN_STD_DB)))
        return self._with_water(crop, rng, 0.3)

    def _plain(self, rng: np.random.Generator) -> Chip:
        crop = self._land(rng)
        plain = dry_plain(crop.image, rng) + 0 * crop.image
        if rng.random() < 0.25:  # fading into fields or a town
            plain += (crop.image - plain) * np.clip(fractal(rng) * rng.uniform(0.3, 1) + rng.uniform(-0.5, 0.2), 0, 1)
        return self._with_water(crop._replace(image=plain), rng, 0.25)

    def _fields(self, rng: np.random.Generator) -> Chip:
        crop = self._land(rng)
        return self._with_water(crop._replace(image=with_fallows(crop.image, rng)), rng, 0.25)

    def _hills(self, rng: np.random.Generator) -> Chip:
        crop = self._land(rng)
        return self._with_water(crop._replace(image=on_hills(crop.image, rng)), rng, 0.25)

    def _sea(self, rng: np.random.Generator) -> Chip:
        return Chip(open_water(rng, BRIGHTEST_SEA_VH_DB), np.ones((CROP_PX, CROP_PX), np.uint8), "sea", True)

    def _with_water(self, crop: Chip, rng: np.random.Generator, chance: float) -> Chip:
        """Perhaps with open water put in, whose shore pixels are part land."""
        if rng.random() > chance:
            return crop
        wet = ndimage.gaussian_filter(self._outline(rng).astype(np.float32), rng.uniform(0.3, 0.9))
        image = decibels(wet * power(open_water(rng, brightest_beside(crop.image))) + (1 - wet) * power(crop.image))
        return crop._replace(image=image, labels=np.where(wet > 0.5, np.uint8(1), crop.labels))

    def _outline(self, rng: np.random.Generator) -> np.ndarray:
        """Of a real flood, a river or a lake."""
        choice = rng.random()
        if choice < 0.35:
            return cropped(self.shores[rng.integers(len(self.shores))], rng).labels == 1
        if choice < 0.5:
            return np.abs(fractal(rng, (3.0,))) < rng.uniform(0.03, 0.3)
        return fractal(rng, (2.0, 2.4, 3.0)) > rng.uniform(-1.3, 0.8)
