"""The trunks: our compact U-Net, and the U-Net and DeepLabv3+ of He et al. (section 6.1)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MakeLayer = Callable[..., nn.Module]


class Trunk(nn.Module):
    """Features ``width`` deep, at ``1 / shrink`` of the input's resolution.

    Input sides must be multiples of ``stride``. An output depends on inputs at most ``halo`` pixels away.
    """

    width: int
    shrink: int
    stride: int
    halo: int


class Encoder(nn.ModuleList):
    """Double convolutions with max pooling between them; returns every level."""

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__(nn.Sequential(make(a, b), make(b, b)) for a, b in zip([inputs, *widths], widths))

    def forward(self, x: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for block in self:
            levels.append(block(F.max_pool2d(levels[-1], 2) if levels else x))
        return levels


class Compact(Trunk):
    """A U-Net at half resolution, whose decoder adds its skips and has one convolution a level."""

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width, self.shrink, self.stride = widths[0], 2, 2 ** len(widths)
        self.halo = 6 * self.stride - 7
        self.encoder = Encoder(make, 4 * inputs, widths)
        self.narrow = nn.ModuleList(make(b, a, 1) for a, b in zip(widths, widths[1:]))
        self.merge = nn.ModuleList(make(a, a) for a in widths[:-1])

    def forward(self, x: Tensor) -> Tensor:
        x = F.pixel_unshuffle(x.contiguous(memory_format=torch.channels_last), 2)
        *skips, x = self.encoder(x.contiguous(memory_format=torch.channels_last))
        for narrow, merge in zip(reversed(self.narrow), reversed(self.merge)):
            x = merge(F.interpolate(narrow(x), scale_factor=2.0).add_(skips.pop()))
        return x


class UNet(Trunk):
    """The 2 x 2 transposed convolutions are written as their equal, a 1 x 1 convolution and a pixel shuffle."""

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width, self.shrink, self.stride = widths[0], 1, 2 ** (len(widths) - 1)
        self.halo = 7 * self.stride
        self.encoder = Encoder(make, inputs, widths)
        self.up = nn.ModuleList(make(b, 4 * a, 1, head=True) for a, b in zip(widths, widths[1:]))
        self.merge = nn.ModuleList(nn.Sequential(make(2 * a, a), make(a, a)) for a in widths[:-1])

    def forward(self, x: Tensor) -> Tensor:
        *skips, x = self.encoder(x.contiguous(memory_format=torch.channels_last))
        for up, merge in zip(reversed(self.up), reversed(self.merge)):
            x = merge(torch.cat([F.pixel_shuffle(up(x), 2), skips.pop()], dim=1))
        return x


class DeepLab(Trunk):
    """DeepLabv3+ at output stride 16. Image pooling is over 224 px, the paper's window, so tiles cannot change it."""

    RATES = (1, 6, 12, 18)

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        deep = widths[-1]
        self.width, self.shrink, self.stride = deep // 4, 1, 2 ** len(widths)
        self.halo = (max(self.RATES) + 5) * self.stride
        self.encoder = Encoder(make, inputs, widths)
        self.pyramid = nn.ModuleList(make(deep, deep, 1 if rate == 1 else 3, dilation=rate) for rate in self.RATES)
        self.pooled = make(deep, deep, 1)
        self.project = make(5 * deep, deep, 1)
        self.low = make(widths[-2], 48, 1)
        self.decoder = nn.Sequential(make(deep + 48, deep), make(deep, self.width))

    def forward(self, x: Tensor) -> Tensor:
        *_, low, deep = self.encoder(x.contiguous(memory_format=torch.channels_last))
        deep = F.max_pool2d(deep, 2)
        context = F.avg_pool2d(F.pad(deep, (7,) * 4), 15, 1)
        deep = self.project(torch.cat([*(branch(deep) for branch in self.pyramid), self.pooled(context)], dim=1))
        merged = torch.cat([F.interpolate(deep, scale_factor=4.0, mode="bilinear"), self.low(low)], dim=1)
        return F.interpolate(self.decoder(merged), size=x.shape[-2:], mode="bilinear")


TRUNKS: dict[str, type[Compact | UNet | DeepLab]] = {"compact": Compact, "unet": UNet, "deeplab": DeepLab}


def widths_of(name: str, levels: int) -> tuple[int, ...]:
    """The published networks have their published size; ``levels`` applies to the compact one."""
    published = {"unet": (32, 64, 128, 256, 512, 1024), "deeplab": (32, 64, 128, 256)}
    return published.get(name, (16, 32, 48, 64, 96, 96)[:levels])
