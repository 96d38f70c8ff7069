"""A network's predictive distribution: in closed form where there is one, else by draws of the weights."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from plumbmap.networks.architectures import WHOLE, Trim
from plumbmap.networks.network import Network, class_log_probabilities, mixed_precision


class Predictor:
    """Draws depend on the seed alone, so every tile sees the same weights. Safe to share between threads."""

    def __init__(self, network: Network, classes: int, samples: int = 32, seed: int = 0, mixed: bool = False) -> None:
        self.network = network
        self.classes = classes
        self.samples = samples
        self.seed = seed
        self.mixed = mixed
        self.kind = network.architecture.uncertainty
        self.mean = network.drawn()
        with mixed_precision(self.device, mixed):
            self.dtype = torch.bfloat16 if torch.is_autocast_enabled(self.device.type) else torch.float32

    @property
    def device(self) -> torch.device:
        return self.network.head.conv.weight.device

    @torch.inference_mode()
    def draws(self, x: Tensor, trim: Trim = WHOLE) -> Iterator[Tensor]:
        """Class logits under each draw of the weights."""
        generator = torch.Generator().manual_seed(self.seed)
        x = x.to(self.device, memory_format=torch.channels_last)
        with mixed_precision(self.device, self.mixed):
            shared = None if self.network.architecture.sampled else self.mean.features(x, trim)
        for _ in range(1 if self.kind == "none" else self.samples):
            with mixed_precision(self.device, self.mixed):
                if shared is None:
                    logits = self.network.drawn(generator)(x, trim)
                else:
                    logits = self.mean.unfolded(self.network.head.drawn(generator)(shared), x)
            yield logits[:, : self.classes].float()

    @torch.inference_mode()
    def logits(self, x: Tensor, trim: Trim = WHOLE) -> Tensor:
        """Class logits of the mean prediction."""
        if self.network.architecture.sampled:
            return mean_logits(self.draws(x, trim))
        x = x.to(self.device)
        with mixed_precision(self.device, self.mixed):
            features = self.mean.features(x, trim)
        # Strip by strip, so that the float32 copy stays in the processor's cache.
        logits = torch.cat([self._closed_form(strip.float()) for strip in features.split(64, -2)], -2)
        return self.mean.unfolded(logits, x)[:, : self.classes]

    def _closed_form(self, features: Tensor) -> Tensor:
        """Gaussian weights in the last layer give Gaussian logits, whose mean sigmoid is the probit approximation."""
        logits = self.mean.head(features)
        if (log_std := self.network.head.log_std) is not None:
            logits *= F.conv2d(features.square_(), (2 * log_std).exp() * (math.pi / 8)).add_(1).rsqrt_()
        return logits


def mean_logits(draws: Iterator[Tensor]) -> Tensor:
    """The logits of the draws' mean probability."""
    total = count = 0
    for logits in draws:
        total = total + (logits.sigmoid() if logits.shape[1] == 1 else class_log_probabilities(logits).exp())  # type: ignore[assignment]
        count += 1
    mean = torch.as_tensor(total) / count
    return mean.logit(1e-7) if mean.shape[1] == 1 else (mean[:, 1:] + 1e-9).log() - (mean[:, :1] + 1e-9).log()
