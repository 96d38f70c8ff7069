"""From a scene's bands to a network's input channels. The recipe is fixed in the model, never taken from a tile."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import ndimage

from plumbmap.settings import Frozen

FILTER_HALO = 16
"""Reach of one `smoothed` at the wider scale."""


class InputBand(Frozen):
    name: str = Field(max_length=200)
    kind: Literal["value", "elevation", "backscatter"] = "value"
    unit: str = Field("", max_length=20)
    optional: bool = False

    @property
    def channels(self) -> int:
        return 3 if self.kind == "elevation" else 1


class Scaling(Frozen):
    """Clip to ``low`` and ``high``, subtract ``mean``, divide by ``std``."""

    low: float = Field(ge=-1e30, le=1e30)
    high: float = Field(ge=-1e30, le=1e30)
    mean: float = Field(ge=-1e30, le=1e30)
    std: float = Field(ge=1e-20, le=1e30)

    @classmethod
    def fit(cls, values: np.ndarray) -> Scaling:
        low, high = np.quantile(values, [0.001, 0.999])
        values = np.clip(values, low, high).astype(float)
        return cls(low=low, high=high, mean=values.mean(), std=values.std() or 1.0)


class Inputs(Frozen):
    """What a model reads.

    Channels are: the scaled bands, an elevation band counting as relief at two scales and slope; local contrast, if
    asked for; 1 where there is data; and, if any band is optional, 1 where the optional bands are present.
    """

    bands: tuple[InputBand, ...] = Field(min_length=1, max_length=256)
    scaling: tuple[Scaling, ...]
    contrast: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.scaling) != sum(band.channels for band in self.bands) or all(b.optional for b in self.bands):
            raise ValueError("the scaling does not match the bands")
        return self

    @classmethod
    def fit(cls, bands: Sequence[InputBand], samples: Sequence[np.ndarray], *, contrast: bool) -> Inputs:
        """Take scaling from sample windows, of which at least one pixel must be valid."""
        derived = [np.stack([c for band, x in zip(bands, sample) for c in _derive(band, x)]) for sample in samples]
        values = np.concatenate([d[:, np.isfinite(s[0])] for d, s in zip(derived, samples)], axis=1)
        return cls(bands=tuple(bands), scaling=tuple(map(Scaling.fit, values)), contrast=contrast)

    @property
    def names(self) -> list[str]:
        return [band.name for band in self.bands]

    @property
    def optional(self) -> list[str]:
        return [band.name for band in self.bands if band.optional]

    @property
    def valid_channel(self) -> int:
        return len(self.scaling) + self.contrast

    @property
    def channels(self) -> int:
        return self.valid_channel + 1 + bool(self.optional)

    @property
    def halo(self) -> int:
        """Pixels beyond a window that its channels depend on."""
        return FILTER_HALO * (2 * self.contrast + any(band.kind == "elevation" for band in self.bands))

    def channels_of(self, bands: Sequence[InputBand]) -> list[int]:
        owners = [band for band in self.bands for _ in range(band.channels)]
        return [i for i, owner in enumerate(owners) if owner in bands]

    @property
    def optional_channels(self) -> list[int]:
        """The channels that are 0 when the optional bands are absent."""
        optional = self.channels_of([band for band in self.bands if band.optional])
        return [*optional, self.channels - 1] if optional else []

    def prepare(self, values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Channels for the named bands; all are 0 where there is no data."""
        valid = np.isfinite(values[0])
        out = np.zeros((self.channels, *valid.shape), np.float32)
        complete = len(names) == len(self.bands)
        for band in self.bands:
            if complete or not band.optional:
                for i, channel in zip(self.channels_of([band]), _derive(band, values[names.index(band.name)])):
                    scaling = self.scaling[i]
                    np.clip(channel, scaling.low, scaling.high, out=out[i])
                    out[i] -= scaling.mean
                    out[i] /= scaling.std
        if self.contrast:
            pictures = self.channels_of([band for band in self.bands if band.kind != "elevation" and not band.optional])
            grey = out[pictures or [0]].mean(axis=0)
            detail = grey - smoothed(grey, 17)
            out[len(self.scaling)] = detail / np.sqrt(np.maximum(smoothed(detail**2, 17), 0) + 0.001)
        out[self.valid_channel : self.channels if complete else self.valid_channel + 1] = 1
        if not valid.all():
            np.copyto(out, 0, where=~valid)
        return out


def _derive(band: InputBand, values: np.ndarray) -> list[np.ndarray]:
    if band.kind != "elevation":
        return [values]
    # Raw height would let a network learn where it is instead of what a channel looks like.
    near = smoothed(values, 5)
    filled = np.pad(np.where(np.isfinite(values), values, near), 1, mode="edge")
    slope = np.hypot(filled[2:, 1:-1] - filled[:-2, 1:-1], filled[1:-1, 2:] - filled[1:-1, :-2]) / 2
    return [values - near, values - smoothed(values, 17), slope]


def smoothed(values: np.ndarray, size: int) -> np.ndarray:
    """A tent-shaped mean of the valid neighbours."""

    def tent(x: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(ndimage.uniform_filter(x, size, mode="constant"), size, mode="constant")

    valid = np.isfinite(values)
    if valid.all():  # the share of valid neighbours is then the product of that along each axis
        return tent(values) / np.outer(*(tent(np.ones(side, np.float32)) for side in valid.shape))
    return tent(np.where(valid, values, 0)) / np.maximum(tent(valid.astype(np.float32)), 1e-6)
