"""Which features a person should look at first, and why."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

USUAL = 0.7
"""A concern that weighs less than this is not worth naming."""
BROKEN = 10.0
AT_LIMIT = 5.0
DRAWN_UPSTREAM = 4.0
CLIMBS = 3.0
"""Approached by a stream that climbs far more than the DEM's noise."""
UNSEEN = 2.0
WIDE_BAND = 0.5
"""For each multiple of the layer's usual band."""
WEAK_MOVE = 8.0
"""For a move by the largest shift on no evidence."""


@dataclass(frozen=True, eq=False)
class Ranking:
    """``concerns`` gives a weight for each row under the words that name it. ``rows`` are those to rank."""

    concerns: dict[str, np.ndarray]
    rows: np.ndarray

    @cached_property
    def order(self) -> np.ndarray:
        """The rows, those most in need of review first."""
        need = np.sum(list(self.concerns.values()), axis=0)
        return self.rows[np.argsort(-need[self.rows], kind="stable")]

    @cached_property
    def reasons(self) -> np.ndarray:
        """For each row, the concern that weighs most."""
        weights = np.array(list(self.concerns.values()))
        names = np.array([*self.concerns, "Nothing unusual"], object)  # as fixed-width text, they would be large
        return names[np.where(weights.max(0) > USUAL, weights.argmax(0), -1)]
