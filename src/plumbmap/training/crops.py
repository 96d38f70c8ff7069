"""Augmented training crops."""

from __future__ import annotations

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


class Patch(NamedTuple):
    """A piece of ground: input channels, a target for each output, and how much each pixel counts (0: ignored)."""

    image: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    label_noise: float = 0.0
    """The chance that a pixel of the class was labelled as background."""

    @property
    def nbytes(self) -> int:
        return self.image.nbytes + self.target.nbytes + self.weight.nbytes


class Batch(NamedTuple):
    image: Tensor
    target: Tensor
    weight: Tensor
    label_noise: Tensor

    @classmethod
    def of(cls, patch: Patch) -> Batch:
        arrays = patch.image, patch.target, patch.weight[None], np.full((1, 1, 1), patch.label_noise)
        return cls(*(torch.from_numpy(np.asarray(array, np.float32))[None] for array in arrays))

    def to(self, device: torch.device) -> Batch:
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def blurred(bands: Tensor, valid: Tensor, rng: np.random.Generator) -> Tensor:
    """A Gaussian mean of one crop's valid pixels, of random width."""
    stack = torch.cat([bands, valid]).numpy()
    sums = torch.from_numpy(ndimage.gaussian_filter(stack, rng.uniform(0.6, 2.5), axes=(1, 2)))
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
        chosen = self.anchors[rng.integers(len(self.anchors), size=self.count)]
        patches = [self.patch(int(index)) for index in chosen[:, 0]]
        stack = torch.stack([self._crop(patch, row, col, rng) for patch, (_, row, col) in zip(patches, chosen)])
        image, weighted, weight = stack.split([self.inputs.channels, len(patches[0].target), 1], dim=1)
        label_noise = torch.tensor([patch.label_noise for patch in patches]).view(-1, 1, 1, 1)
        return Batch(self._varied(image, rng), (weighted / weight.clamp(min=1e-6)).clamp_(0, 1), weight, label_noise)

    @property
    def _radar(self) -> list[int]:
        return self.inputs.channels_of([band for band in self.inputs.bands if band.kind == "backscatter"])

    def _crop(self, patch: Patch, row: int, col: int, rng: np.random.Generator) -> Tensor:
        zoom = self.coarsest ** rng.random() if self.coarsest > 1 and rng.random() < 0.25 else 1.0
        # Interpolation would smooth speckle away, so radar turns by right angles only.
        angle = rng.uniform(0, math.pi / 2) if not self._radar and rng.random() < 0.7 else 0.0
        cos, sin = math.cos(angle), math.sin(angle)
        span = math.ceil(self.size * (cos + sin))
        side = round(span * zoom)
        top, left = np.array([row, col]) + rng.integers(-self.jitter, self.jitter + 1, 2) - side // 2
        # A crop may hang a little over the edge, which teaches the network what the rim of the data looks like.
        top, left = (
            int(np.clip(at, min(-side // 8, n - side), max(n - side + side // 8, 0)))
            for at, n in zip((top, left), patch.weight.shape)
        )
        rows, cols = slice(max(top, 0), top + side), slice(max(left, 0), left + side)
        image, target, weight = (torch.from_numpy(a[..., rows, cols]).float() for a in patch[:3])
        stack = torch.cat([image, torch.where(weight > 0, target * weight, 0), weight[None]])
        above, before = max(-top, 0), max(-left, 0)
        stack = F.pad(stack, (before, side - before - stack.shape[2], above, side - above - stack.shape[1]))[None]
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
        bands, valid = len(self.inputs.scaling), image[:, self.inputs.valid_channel, None]
        if self._radar:
            for i in np.flatnonzero(rng.random(self.count) < DESPECKLED_SHARE).tolist():
                image[i, self._radar] = blurred(image[i, self._radar], valid[i], rng)

        def noise(std: float, channels: int = 1) -> Tensor:
            return torch.from_numpy(rng.normal(0, std, (self.count, channels, 1, 1)).astype(np.float32))

        gain = noise(0.04 if self._radar else 0.15).exp()
        varied = image[:, :bands] * gain + noise(0.12) + noise(0.06, bands)
        for i in self._radar:  # real scenes are clipped to the training range after any such change
            scaling = self.inputs.scaling[i]
            varied[:, i].clamp_(*((limit - scaling.mean) / scaling.std for limit in (scaling.low, scaling.high)))
        image = torch.cat([varied * valid, image[:, bands:]], dim=1)
        for i in np.flatnonzero(rng.random(self.count) < 0.2).tolist():
            image[i, self.inputs.optional_channels] = 0
        return image
