"""Whether the networks have learnt anything: do they find the labels on ground that they never saw?

The test is made before any label moves. Afterwards it would prove nothing, since labels that have been moved onto
whatever the networks like agree with them in any image.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from plumbmap.refinement.corridor import Block
from plumbmap.refinement.predictions import Logits, Predictions
from plumbmap.training.crops import Patch

SQUARE_PX = 64
SIGNIFICANCE = 0.002
CHANCE = 0.04
"""A correlation to beat. Wrong images reach 0.03, which enough squares would make significant; faint streams 0.25."""
SURROUND_PX = 32
"""Labels lie in the middle of their windows, so a network that saw the rim would find them in pure noise."""


class Skill(NamedTuple):
    correlation: float
    p_value: float
    squares: int

    @property
    def shown(self) -> bool:
        return self.p_value < SIGNIFICANCE


def measure(predictions: Predictions, patches: Mapping[Block, Patch]) -> Skill:
    """A one-sided t-test on the correlations, square by square, between predicted and labelled probability."""
    found: dict[Block, list[float]] = {}

    def take(block: Block, logits: Logits) -> None:
        patch = patches[block]
        said = special.expit(block.window.cut(logits.area, logits.window)).sum(0)
        told = patch.target[: len(logits.area)].sum(0, dtype=np.float32)
        rows, cols = np.nonzero(patch.weight & np.isfinite(said))
        side = block.cell.width / max(round(block.cell.width / SQUARE_PX), 1)
        last = round(block.cell.width / side) - 1
        down = np.clip((rows + block.window.row - block.cell.row) // side, 0, last)
        across = np.clip((cols + block.window.col - block.cell.col) // side, 0, last)
        said, told, square = said[rows, cols], told[rows, cols], down * (last + 1) + across
        pairs = [(said[square == s], told[square == s]) for s in np.unique(square)]
        found[block] = [np.corrcoef(a, b)[0, 1] for a, b in pairs if len(a) > 300 and a.std() > 1e-7 and b.std() > 0.02]

    replace(predictions, trim=-SURROUND_PX).each(take, list(patches))
    values = [value for block in patches for value in found.get(block, [])]
    if len(values) < 3:
        return Skill(0.0, 1.0, len(values))
    t = (np.mean(values) - CHANCE) / (np.std(values, ddof=1) + 1e-9) * np.sqrt(len(values))
    p_value = special.stdtr(len(values) - 1, -t)  # Student's t; scipy.stats takes a third of a second to load
    return Skill(float(np.mean(values)), float(p_value), len(values))
