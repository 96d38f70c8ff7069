"""The optimiser of the job's own networks, which have only a few hundred steps in which to learn.

It is Muon (K. Jordan et al., 2024): each layer's step is its momentum with all singular values made alike, so that
what is rare in the crops, such as a faint track, is learnt as fast as what is common. On roads it does in 400 steps
what takes AdamW 1,100. PyTorch's own takes no convolutions.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
STEP_SIZE = 0.4
"""The root mean square of a step, over the learning rate. AdamW's is about half of this."""
QUINTIC = (3.4445, -4.775, 2.0315)
"""Jordan's a, b and c: repeating s → a s + b s³ + c s⁵ takes any s between 0 and 1 close to 1."""
REPEATS = 4


class Muon(torch.optim.AdamW):
    """Orthogonal steps for the ``kernels``, which must be followed by batch norm; AdamW for the other parameters."""

    def __init__(self, groups: list[dict[str, Any]], kernels: Sequence[Tensor]) -> None:
        super().__init__(groups)
        self.kernels = set(kernels)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move every parameter that has a gradient."""
        for group in self.param_groups:
            for kernel in (parameter for parameter in group["params"] if parameter in self.kernels):
                # Under AdamW's names, so that its way of saving and restoring them serves.
                state = self.state[kernel]
                if not state:
                    state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(kernel))
                momentum = state["exp_avg"].lerp_(kernel.grad, 1 - MOMENTUM)
                direction = orthogonalised(kernel.grad.lerp(momentum, MOMENTUM).flatten(1))
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(
                    direction.view(kernel.shape), alpha=group["lr"] * STEP_SIZE * math.sqrt(max(direction.shape))
                )
                kernel.grad = None  # AdamW then passes over it
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """About U Vᵀ, for the matrix U S Vᵀ, by Newton-Schulz steps: X → a X + (b G + c G²) X, with G = X Xᵀ."""
    a, b, c = QUINTIC
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(REPEATS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
