"""Augmented training crops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from plumbmap.models.channels import Inputs

DESPECKLED_SHARE = 0.15
"""Of radar crops, which are blurred as by the speckle filter that many providers apply."""
BLUR_SIGMAS_PX = (0.6, 2.5)
ZOOMED_SHARE = 0.25
TURNED_SHARE = 0.7
"""Of crops that are not radar, which are turned by any angle."""
WITHOUT_OPTIONAL_SHARE = 0.2
OVERHANG_PARTS = 8
"""A crop may hang over the edge by one part in this many, which teaches the network the rim of the data."""
RADAR_LOG_GAIN_STD = 0.04
LOG_GAIN_STD = 0.15
OFFSET_STD = 0.12
"""Of the offset that a crop's bands share, in standard deviations of a channel."""
BAND_OFFSET_STD = 0.06


class Patch(NamedTuple):
    """A piece of ground: input channels, a target for each output, and how much each pixel counts (0: ignored)."""

    image: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    label_noise: float = 0.0
    """The chance that a pixel of the class was labelled as background."""

    @property
    def nbytes(self) -> int:
        """For the cache."""
        return self.image.nbytes + self.target.nbytes + self.weight.nbytes


class Batch(NamedTuple):
    """Patches of one size, as tensors of ``(patch, channel, row, col)``."""

    image: Tensor
    target: Tensor
    weight: Tensor
    label_noise: Tensor

    @classmethod
    def of(cls, patch: Patch) -> Batch:
        """A batch of one."""
        arrays = patch.image, patch.target, patch.weight[None], np.full((1, 1, 1), patch.label_noise)
        return cls(*(torch.from_numpy(np.asarray(array, np.float32))[None] for array in arrays))

    def to(self, device: torch.device) -> Batch:
        """The same on a device."""
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def blurred(bands: Tensor, valid: Tensor, rng: np.random.Generator) -> Tensor:
    """A Gaussian mean of one crop's valid pixels, of random width."""
    stack = torch.cat([bands, valid]).numpy()
    sums = torch.from_numpy(ndimage.gaussian_filter(stack, rng.uniform(*BLUR_SIGMAS_PX), axes=(1, 2)))
    return sums[:-1] / sums[-1].clamp(min=1e-3)


@dataclass(frozen=True)
class Crops:
    """Crops around ``anchors``, rows of (patch, row, col), drawn with equal chance.

    Every crop is flipped and turned at random: without that a network can learn the labels' constant offset.
    """

    patch: Callable[[int], Patch]
    anchors: np.ndarray
    inputs: Inputs
    size: int
    count: int
    jitter: int
    coarsest: float = 1.0

    def __call__(self, rng: np.random.Generator) -> Batch:
        """Draw ``count`` crops."""
        chosen = self.anchors[rng.integers(len(self.anchors), size=self.count)]
        patches = [self.patch(int(index)) for index in chosen[:, 0]]
        stack = torch.stack([self._crop(patch, row, col, rng) for patch, (_, row, col) in zip(patches, chosen)])
        image, weighted, weight = stack.split([self.inputs.channels, len(patches[0].target), 1], dim=1)
        label_noise = torch.tensor([patch.label_noise for patch in patches]).view(-1, 1, 1, 1)
        target = (weighted / weight.clamp(min=1e-6)).clamp_(0, 1)
        return Batch(self._varied(image, rng), target, weight, label_noise)

    @property
    def _radar(self) -> list[int]:
        return self.inputs.channels_of([band for band in self.inputs.bands if band.kind == "backscatter"])

    def _crop(self, patch: Patch, row: int, col: int, rng: np.random.Generator) -> Tensor:
        """The channels, the weighted targets and the weight in one stack, so that all are resampled alike."""
        zoom = self.coarsest ** rng.random() if self.coarsest > 1 and rng.random() < ZOOMED_SHARE else 1.0
        # Interpolation would smooth speckle away, so radar turns by right angles only.
        angle = rng.uniform(0, math.pi / 2) if not self._radar and rng.random() < TURNED_SHARE else 0.0
        cos = math.cos(angle)
        sin = math.sin(angle)
        span = math.ceil(self.size * (cos + sin))
        side = round(span * zoom)
        top, left = np.array([row, col]) + rng.integers(-self.jitter, self.jitter + 1, 2) - side // 2
        height, width = patch.weight.shape
        stack = _square(patch, _within(top, side, height), _within(left, side, width), side)[None]
        if side != span:
            stack = F.interpolate(stack, (span, span), mode="bilinear", antialias=True)
        if angle:
            turn = torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]]) * self.size / span
            grid = F.affine_grid(turn, [1, 1, self.size, self.size], align_corners=False)
            stack = F.grid_sample(stack, grid, align_corners=False)
        stack = stack[0].flip([axis for axis in (1, 2) if rng.random() < 0.5])
        return stack.transpose(1, 2) if rng.random() < 0.5 else stack

    def _varied(self, image: Tensor, rng: np.random.Generator) -> Tensor:
        """Gain and offset, as between one acquisition and the next; speckle filters; the loss of optional bands."""
        bands = len(self.inputs.scaling)
        valid = image[:, self.inputs.valid_channel, None]
        if self._radar:
            for i in np.flatnonzero(rng.random(self.count) < DESPECKLED_SHARE).tolist():
                image[i, self._radar] = blurred(image[i, self._radar], valid[i], rng)

        def noise(std: float, channels: int = 1) -> Tensor:
            return torch.from_numpy(rng.normal(0, std, (self.count, channels, 1, 1)).astype(np.float32))

        gain = noise(RADAR_LOG_GAIN_STD if self._radar else LOG_GAIN_STD).exp()
        varied = image[:, :bands] * gain + noise(OFFSET_STD) + noise(BAND_OFFSET_STD, bands)
        for i in self._radar:  # real scenes are clipped to the training range after any such change
            scaling = self.inputs.scaling[i]
            varied[:, i].clamp_(*((limit - scaling.mean) / scaling.std for limit in (scaling.low, scaling.high)))
        image = torch.cat([varied * valid, image[:, bands:]], dim=1)
        for i in np.flatnonzero(rng.random(self.count) < WITHOUT_OPTIONAL_SHARE).tolist():
            image[i, self.inputs.optional_channels] = 0
        return image


def _within(start: int, side: int, length: int) -> int:
    """The nearest start from which a crop of ``side`` overhangs an axis of ``length`` no more than it may."""
    flush = length - side
    earliest = min(-math.ceil(side / OVERHANG_PARTS), flush)
    latest = max(flush + side // OVERHANG_PARTS, 0)
    return int(np.clip(start, earliest, latest))


def _square(patch: Patch, top: int, left: int, side: int) -> Tensor:
    """0 where it reaches beyond the patch."""
    rows = slice(max(top, 0), top + side)
    cols = slice(max(left, 0), left + side)
    image, target, weight = (torch.from_numpy(array[..., rows, cols]).float() for array in patch[:3])
    stack = torch.cat([image, torch.where(weight > 0, target * weight, 0), weight[None]])
    above = max(-top, 0)
    before = max(-left, 0)
    return F.pad(stack, (before, side - before - stack.shape[2], above, side - above - stack.shape[1]))
