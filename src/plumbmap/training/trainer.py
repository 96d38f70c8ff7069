"""The one training loop."""

import copy
import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from plumbmap.networks.network import Network, mixed_precision
from plumbmap.training.crops import Batch
from plumbmap.training.losses import LossFunction

PEAK_RATE = {"compact": 6e-3, "unet": 1e-3, "deeplab": 1e-3, "residual": 1.5e-3}
WEIGHT_DECAY = 0.02
ADAM_BETAS = (0.9, 0.99)
LARGEST_GRADIENT_NORM = 2.0
WARM_UP = 0.02
"""The share of the steps in which the rate would rise from nothing to the peak."""
FIRST_RATE_SHARE = 0.1
LAST_RATE_SHARE = 0.02
EARLY_AVERAGING_STEPS = 6
"""Early on, the weights are averaged over one part in this many of the steps so far."""


def cosine(done: float) -> float:
    """Share of the peak learning rate, ``done`` of the way through."""
    rise = min(FIRST_RATE_SHARE + done / WARM_UP, 1)
    fall = LAST_RATE_SHARE + (1 - LAST_RATE_SHARE) / 2 * (1 + math.cos(math.pi * min(done, 1)))
    return rise * fall


class Trainer:
    """Trains ``network`` and keeps ``averaged``, a running mean of its weights, which is the one to predict with.

    The KL term of variational weights is their sum divided by ``data_size``, the number of training pixels. Each step's
    randomness follows from the seed and the step's number, so a resumed run equals an unbroken one.

    ``adapting`` is for a network that is trained already. It keeps its batch-norm statistics: those of small crops
    of one scene, with their blank rims, would shift what every layer was tuned to.
    """

    def __init__(
        self,
        network: Network,
        *,
        seed: int,
        data_size: float,
        prior_std: float,
        device: torch.device,
        averaging_length: int,
        adapting: bool = False,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.averaged = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.seed = seed
        self.data_size = data_size
        self.prior_std = prior_std
        self.device = device
        self.averaging_length = averaging_length
        self.adapting = adapting
        self.peak_rate = PEAK_RATE[network.architecture.name]
        decayed = [layer.conv.weight for layer in network.layers() if layer.log_std is None]
        others = [p for p in network.parameters() if not any(p is weight for weight in decayed)]
        self.groups = [{"params": decayed, "weight_decay": WEIGHT_DECAY}, {"params": others, "weight_decay": 0.0}]
        self.steps = 0
        self.generator = torch.Generator(device)
        for layer in network.layers():
            layer.generator = self.generator

    @cached_property
    def optimiser(self) -> Any:
        """Another may be set first. Making any of torch's loads its compiler, which takes 160 MB and seconds."""
        return torch.optim.AdamW(self.groups, betas=ADAM_BETAS, foreach=True)

    def run(self, crops: Callable[[np.random.Generator], Batch], loss: LossFunction, rates: Iterable[float]) -> float:
        """Take one step for each rate, given as a share of the peak rate, and return the mean loss."""
        self.network.train()
        for module in self.network.modules():
            if self.adapting and isinstance(module, nn.BatchNorm2d):
                module.eval()
        averages = _float_tensors(self.averaged)
        weights = _float_tensors(self.network)
        losses = []
        for rate in rates:
            rng = np.random.default_rng([self.seed, self.steps])
            self.generator.manual_seed(int(rng.integers(2**62)))
            losses.append(self._step(crops(rng).to(self.device), loss, rate))
            self.steps += 1
            early_share = EARLY_AVERAGING_STEPS / (self.steps + EARLY_AVERAGING_STEPS - 1)
            torch._foreach_lerp_(averages, weights, max(1 / self.averaging_length, early_share))
        return float(np.mean(losses)) if losses else math.nan

    def _step(self, batch: Batch, loss: LossFunction, rate: float) -> float:
        for group in self.optimiser.param_groups:
            group["lr"] = rate * self.peak_rate
        with mixed_precision(self.device):
            logits = self.network(batch.image)
        misfit = loss(logits.float(), batch)
        total = misfit + self.network.kl(self.prior_std) / self.data_size
        if not total.isfinite():
            raise FloatingPointError(f"The loss is not finite at step {self.steps}; training stopped.")
        self.optimiser.zero_grad()
        total.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT_NORM, foreach=True)
        self.optimiser.step()
        return misfit.item()

    def state(self) -> dict[str, Tensor]:
        """Everything needed to go on, as plain tensors."""
        state = {"steps": torch.tensor(self.steps)}
        parts = {"network": self.network.state_dict(), "averaged": self.averaged.state_dict()}
        for part, tensors in (parts | self.optimiser.state_dict()["state"]).items():
            state |= {f"{part}/{name}": tensor.cpu().contiguous() for name, tensor in tensors.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go on from a `state`."""
        self.steps = int(state["steps"])
        self.network.load_state_dict(section(state, "network"))
        self.averaged.load_state_dict(section(state, "averaged"))
        saved = self.optimiser.state_dict()
        moments = {i: section(state, str(i)) for group in saved["param_groups"] for i in group["params"]}
        self.optimiser.load_state_dict(saved | {"state": {i: part for i, part in moments.items() if part}})


def _float_tensors(network: Network) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def section(state: dict[str, Tensor], part: str) -> dict[str, Tensor]:
    """The tensors whose names begin with ``part/``, without that."""
    return {name.removeprefix(f"{part}/"): tensor for name, tensor in state.items() if name.startswith(f"{part}/")}
