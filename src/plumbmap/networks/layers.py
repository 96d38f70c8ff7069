"""The one weight layer that every network is made of: plain, with dropout, or variational."""

import math
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Noise = Literal["plain", "dropout", "variational"]


class _Conv(nn.Conv2d):
    def reset_parameters(self) -> None:
        if not self.weight.is_meta:  # where there is nothing to fill, and torch would load SymPy to find that out
            super().reset_parameters()


class Layer(nn.Module):
    """A convolution, followed by batch norm and ReLU unless it is a network's ``head``.

    In training mode its noise is drawn afresh for each batch. For prediction, `drawn` fixes one draw of the weights.
    Dropout acts on whole input channels, so that it too is a draw of the weights and every tile can share it.
    With ``cell``, squares of that many pixels a side are first stacked into channels. A ``linear`` layer keeps
    its batch norm but has no ReLU.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 3,
        *,
        noise: Noise = "plain",
        rate: float = 0.0,
        dilation: int = 1,
        cell: int = 1,
        stride: int = 1,
        linear: bool = False,
        head: bool = False,
    ) -> None:
        super().__init__()
        self.cell = cell
        self.relu = not (head or linear)
        inputs *= cell**2
        self.conv = _Conv(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=head)
        self.norm = None if head else nn.BatchNorm2d(outputs)
        self.generator: torch.Generator | None = None  # a trainer's own, so that two can run side by side
        self.rate = rate if noise == "dropout" else 0.0
        start = math.log(0.1 / math.sqrt(inputs * size * size))
        self.log_std = nn.Parameter(torch.full(self.conv.weight.shape, start)) if noise == "variational" else None

    def forward(self, x: Tensor) -> Tensor:
        weight = self.conv.weight
        if self.cell > 1:
            x = F.pixel_unshuffle(x, self.cell).contiguous(memory_format=torch.channels_last)
        if self.training and self.log_std is not None:
            weight = weight + self.log_std.exp() * torch.empty_like(weight).normal_(generator=self.generator)
        if self.training and self.rate:
            kept = x.new_empty((*x.shape[:2], 1, 1)).bernoulli_(1 - self.rate, generator=self.generator)
            x = x * (kept / (1 - self.rate))
        x = F.conv2d(x, weight, self.conv.bias, self.conv.stride, self.conv.padding, self.conv.dilation)
        if self.norm is not None:
            x = self.norm(x)
        return F.relu(x, inplace=True) if self.relu else x

    def kl(self, prior_std: float) -> Tensor:
        """KL divergence from the weights' distribution to a zero-mean normal prior, summed over weights."""
        if self.log_std is None:
            return self.conv.weight.new_zeros(())
        second_moment = (2 * self.log_std).exp() + self.conv.weight**2
        return (math.log(prior_std) - self.log_std + second_moment / (2 * prior_std**2) - 0.5).sum()

    @torch.no_grad()
    def drawn(self, generator: torch.Generator | None) -> Fixed:
        """A deterministic layer with batch norm folded in: one draw of the weights, or their mean if None."""
        weight = self.conv.weight.clone()
        bias = self.conv.bias
        norm = self.norm
        if generator is not None and self.log_std is not None:
            weight += self.log_std.exp() * torch.randn(weight.shape, generator=generator).to(weight.device)
        if generator is not None and self.rate:
            kept = torch.rand((1, weight.shape[1], 1, 1), generator=generator) >= self.rate
            weight *= kept.to(weight.device) / (1 - self.rate)
        if norm is not None:
            mean, variance = cast(Tensor, norm.running_mean), cast(Tensor, norm.running_var)
            weight, bias = nn.utils.fuse_conv_bn_weights(weight, bias, mean, variance, norm.eps, norm.weight, norm.bias)
        # Stacking cells into channels is slow, and equals a stride with a wider kernel.
        weight = F.pixel_shuffle(weight.contiguous(), self.cell)
        stride = self.cell * self.conv.stride[0]
        padding = self.cell * int(self.conv.padding[0])
        return Fixed(weight, cast(Tensor, bias).clone(), stride, padding, self.conv.dilation[0], self.relu)


class Fixed(nn.Module):
    """A `Layer` as prediction runs it."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, padding: int, dilation: int, relu: bool) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous(memory_format=torch.channels_last))
        self.register_buffer("bias", bias)
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        x = F.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation)
        return x.relu_() if self.relu else x
