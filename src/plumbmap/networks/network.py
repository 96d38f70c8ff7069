"""Any trunk with any kind of uncertainty."""

import copy
from functools import partial
from typing import Annotated, Any, cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from plumbmap.errors import InputError
from plumbmap.networks.architectures import TRUNKS, WHOLE, Trim
from plumbmap.networks.layers import Layer, Noise
from plumbmap.settings import Frozen, NetworkName, Uncertainty

NOISE: dict[Uncertainty, tuple[Noise, Noise]] = {  # in the trunk, in the head
    "none": ("plain", "plain"),
    "fast": ("plain", "variational"),
    "bayes": ("variational", "variational"),
    "dropout": ("dropout", "dropout"),
}


class Architecture(Frozen):
    name: NetworkName
    uncertainty: Uncertainty
    widths: tuple[Annotated[int, Field(ge=4, le=2048)], ...] = Field(min_length=2, max_length=7)
    inputs: int = Field(ge=1, le=1024)
    outputs: int = Field(ge=1, le=128)
    dropout: float = Field(0.1, gt=0, lt=1)

    @property
    def sampled(self) -> bool:
        """Whether a prediction takes many passes through the whole network."""
        return NOISE[self.uncertainty][0] != "plain"


class Network(nn.Module):
    """``(batch, inputs, row, col)`` in, logits ``(batch, outputs, row, col)`` out, for any size."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        in_trunk, in_head = NOISE[architecture.uncertainty]
        make = partial(Layer, rate=architecture.dropout)
        trunk = TRUNKS[architecture.name]
        self.trunk = trunk(partial(make, noise=in_trunk), architecture.inputs, architecture.widths)
        self.head = make(self.trunk.width, architecture.outputs * self.trunk.shrink**2, 1, noise=in_head, head=True)

    @classmethod
    def seeded(cls, architecture: Architecture, seed: int) -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = cls(architecture)
        # Classes are rare as a rule, and starting there saves the first hundred steps.
        nn.init.constant_(cast(Tensor, network.head.conv.bias), -2.0)
        return network

    def features(self, x: Tensor, trim: Trim = WHOLE) -> Tensor:
        rows, cols = (-n % self.trunk.stride for n in x.shape[-2:])
        return self.trunk(F.pad(x, (0, cols, 0, rows)) if rows or cols else x, trim)

    def unfolded(self, outputs: Tensor, like: Tensor) -> Tensor:
        """The head's outputs at the resolution and size of the input."""
        cells = outputs.unflatten(1, (-1, self.trunk.shrink, self.trunk.shrink))  # pixel_shuffle takes thrice as long
        cells = cells.permute(0, 1, 4, 2, 5, 3)
        if cells.dtype == torch.float32 and (cells.shape[-1], cells.stride(-1)) == (2, 1):
            cells = torch.view_as_real(torch.view_as_complex(cells).contiguous())  # pairs move six times as fast
        return cells.flatten(4).flatten(2, 3)[..., : like.shape[-2], : like.shape[-1]]

    def forward(self, x: Tensor, trim: Trim = WHOLE) -> Tensor:
        """``trim`` needs sides that are multiples of the trunk's stride."""
        return self.unfolded(self.head(self.features(x, trim)), x)

    def layers(self) -> list[Layer]:
        return [module for module in self.modules() if isinstance(module, Layer)]

    def kl(self, prior_std: float) -> Tensor:
        return torch.stack([layer.kl(prior_std) for layer in self.layers()]).sum()

    def drawn(self, generator: torch.Generator | None = None) -> Network:
        """A deterministic copy for prediction: one draw of the weights, or their mean."""
        replacements: dict[int, Any] = {id(layer): layer.drawn(generator) for layer in self.layers()}
        return copy.deepcopy(self, replacements).eval()


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda was asked for, but this PyTorch finds no CUDA device.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """bfloat16 on the cards and processors that have it; float32 elsewhere."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and native)


def class_log_probabilities(logits: Tensor) -> Tensor:
    """Log softmax over the background, whose logit is 0, and the classes on axis -3. One class gives the sigmoid."""
    if logits.shape[-3] == 1:
        positive = F.logsigmoid(logits)
        return torch.cat([positive - logits, positive], dim=-3)
    return F.pad(logits, (0, 0, 0, 0, 1, 0)).log_softmax(dim=-3)
