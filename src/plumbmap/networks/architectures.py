"""The trunks: our compact U-Net, a residual one for packaged models, and He et al.'s two (section 6.1)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MakeLayer = Callable[..., nn.Module]
Trim = tuple[int, int, int, int]
"""Pixels to leave out at the top, left, bottom and right, in multiples of the trunk's stride."""
WHOLE = (0, 0, 0, 0)


class Trunk(nn.Module):
    """Features ``width`` deep, at ``1 / shrink`` of the input's resolution.

    Input sides must be multiples of ``stride``. An output depends on inputs at most ``halo`` pixels away, and on
    the encoder's levels at most ``decoder_halo`` away, so the decoder can skip most of a tile's halo.
    """

    width: int
    shrink: int
    stride: int
    halo: int
    decoder_halo: int

    @property
    def margin(self) -> int:
        """The reach beyond a window whose edges are multiples of ``stride``."""
        return self.halo

    def encoded(self, x: Tensor) -> list[Tensor]:
        return self.get_submodule("encoder")(x)

    def decoded(self, levels: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, trim: Trim = WHOLE) -> Tensor:
        early = [max(n - self.decoder_halo, 0) for n in trim]
        levels = self.encoded(x.contiguous(memory_format=torch.channels_last))
        levels = [trimmed(level, early, x.shape[-1] // level.shape[-1]) for level in levels]
        return trimmed(self.decoded(levels), [n - done for n, done in zip(trim, early)], self.shrink)


def trimmed(x: Tensor, trim: Sequence[int], step: int) -> Tensor:
    top, left, bottom, right = (n // step for n in trim)
    return x[..., top : x.shape[-2] - bottom, left : x.shape[-1] - right]


def _pooled(x: Tensor) -> Tensor:
    if x.requires_grad:
        return F.max_pool2d(x, 2)
    rows = torch.maximum(x[..., ::2, :], x[..., 1::2, :])  # twice as fast, since it keeps no indices
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


class Encoder(nn.ModuleList):
    """Double convolutions with max pooling between them; returns every level."""

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int], shrink: int = 1) -> None:
        sizes = zip([inputs, *widths], widths, [shrink] + [1] * len(widths))
        super().__init__(nn.Sequential(make(a, b, cell=cell), make(b, b)) for a, b, cell in sizes)

    def forward(self, x: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for block in self:
            levels.append(block(_pooled(levels[-1]) if levels else x))
        return levels


class Compact(Trunk):
    """A U-Net at half resolution, whose decoder adds its skips and has one convolution a level."""

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width, self.shrink, self.stride = widths[0], 2, 2 ** len(widths)
        self.halo, self.decoder_halo = 6 * self.stride - 7, self.stride
        self.encoder = Encoder(make, inputs, widths, self.shrink)
        self.narrow = nn.ModuleList(make(b, a, 1) for a, b in zip(widths, widths[1:]))
        self.merge = nn.ModuleList(make(a, a) for a in widths[:-1])

    @property
    def margin(self) -> int:
        """Two cells of each level of the encoder come to less than four strides."""
        return 4 * self.stride + self.decoder_halo

    def decoded(self, levels: list[Tensor]) -> Tensor:
        x = levels.pop()
        for narrow, merge in zip(reversed(self.narrow), reversed(self.merge)):
            x = merge(F.interpolate(narrow(x), scale_factor=2.0).add_(levels.pop()))
        return x


class Shortcut(nn.Module):
    """ResNet's basic block: ``relu(second(first(x)) + x)``. One that widens also halves the resolution."""

    def __init__(self, make: MakeLayer, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = make(inputs, outputs, stride=stride)
        self.second = make(outputs, outputs, linear=True)
        self.bypass = nn.Identity() if stride == 1 else make(inputs, outputs, 1, stride=stride, linear=True)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x)) + self.bypass(x)).relu_()


class Residual(Trunk):
    """The stem and first five blocks of a ResNet-18, so that it can start from ImageNet, under a light decoder."""

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, deep = widths
        decoder = (3 * fine // 8, 3 * fine // 4, 3 * middle // 4)
        self.width = decoder[0]
        self.shrink = 2
        self.stride = 16
        self.halo = 112
        self.decoder_halo = 16
        self.stages = nn.ModuleList([
            make(inputs, fine, 7, stride=2),
            nn.Sequential(nn.MaxPool2d(3, 2, 1), Shortcut(make, fine, fine), Shortcut(make, fine, fine)),
            nn.Sequential(Shortcut(make, fine, middle), Shortcut(make, middle, middle)),
            nn.Sequential(Shortcut(make, middle, deep)),
        ])  # fmt: skip
        self.skip = nn.ModuleList(make(a, b, 1) for a, b in zip((fine, fine, middle), decoder))
        self.narrow = nn.ModuleList(make(a, b, 1) for a, b in zip((*decoder[1:], deep), decoder))
        self.merge = nn.ModuleList(make(a, a) for a in decoder)

    def encoded(self, x: Tensor) -> list[Tensor]:
        levels = []
        for stage in self.stages:
            x = stage(x)
            levels.append(x)
        return levels

    def decoded(self, levels: list[Tensor]) -> Tensor:
        x = levels.pop()
        for skip, narrow, merge in zip(reversed(self.skip), reversed(self.narrow), reversed(self.merge)):
            x = merge(F.interpolate(narrow(x), scale_factor=2.0) + skip(levels.pop()))
        return x


class UNet(Trunk):
    """The 2 x 2 transposed convolutions are written as their equal, a 1 x 1 convolution and a pixel shuffle."""

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width, self.shrink, self.stride = widths[0], 1, 2 ** (len(widths) - 1)
        self.halo, self.decoder_halo = 7 * self.stride, 2 * self.stride
        self.encoder = Encoder(make, inputs, widths)
        self.up = nn.ModuleList(make(b, 4 * a, 1, head=True) for a, b in zip(widths, widths[1:]))
        self.merge = nn.ModuleList(nn.Sequential(make(2 * a, a), make(a, a)) for a in widths[:-1])

    def decoded(self, levels: list[Tensor]) -> Tensor:
        x = levels.pop()
        for up, merge in zip(reversed(self.up), reversed(self.merge)):
            x = merge(torch.cat([F.pixel_shuffle(up(x), 2), levels.pop()], dim=1))
        return x


class DeepLab(Trunk):
    """DeepLabv3+ at output stride 16. Image pooling is over 224 px, the paper's window, so tiles cannot change it."""

    RATES = (1, 6, 12, 18)

    def __init__(self, make: MakeLayer, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        deep = widths[-1]
        self.width, self.shrink, self.stride = deep // 4, 1, 2 ** len(widths)
        self.halo, self.decoder_halo = (max(self.RATES) + 5) * self.stride, 2 * self.stride
        self.encoder = Encoder(make, inputs, widths)
        self.pyramid = nn.ModuleList(make(deep, deep, 1 if rate == 1 else 3, dilation=rate) for rate in self.RATES)
        self.pooled = make(deep, deep, 1)
        self.project = make(5 * deep, deep, 1)
        self.low = make(widths[-2], 48, 1)
        self.decoder = nn.Sequential(make(deep + 48, deep), make(deep, self.width))

    def encoded(self, x: Tensor) -> list[Tensor]:
        *_, low, deep = self.encoder(x)
        deep = _pooled(deep)
        context = F.avg_pool2d(F.pad(deep, (7,) * 4), 15, 1)
        deep = self.project(torch.cat([*(branch(deep) for branch in self.pyramid), self.pooled(context)], dim=1))
        return [low, deep]

    def decoded(self, levels: list[Tensor]) -> Tensor:
        low, deep = levels
        merged = torch.cat([F.interpolate(deep, scale_factor=4.0, mode="bilinear"), self.low(low)], dim=1)
        return F.interpolate(self.decoder(merged), scale_factor=self.stride / 4, mode="bilinear")


TRUNKS: dict[str, Callable[[MakeLayer, int, Sequence[int]], Trunk]] = {
    "compact": Compact,
    "residual": Residual,
    "unet": UNet,
    "deeplab": DeepLab,
}


def widths_of(name: str, levels: int) -> tuple[int, ...]:
    """The published networks have their published size; ``levels`` applies to the compact one."""
    published = {"residual": (64, 128, 256), "unet": (32, 64, 128, 256, 512, 1024), "deeplab": (32, 64, 128, 256)}
    return published.get(name, (16, 32, 48, 64, 96, 96)[:levels])
