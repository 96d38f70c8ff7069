"""Moving footprints by a field without bending them."""

import numpy as np
import pandas as pd

from plumbmap.alignment.paths import Paths

LEAST_SPREAD_PX2 = 1e-6


def as_wholes(paths: Paths, group: np.ndarray, shift: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The vertices' ``shift``, but with one move for each ``group`` of paths that is 0 or more.

    A group moves by its mean shift. One with ``held`` vertices follows those alone, and may turn and change size with
    them. As complex numbers, a point r from their centre then moves by mean + z r, where z = Σ r̄ shift / Σ |r|².
    """
    own = np.flatnonzero(group[paths.path] >= 0)
    member = group[paths.path[own]]
    is_held = np.isin(member, member[held[own]])
    counts = held[own] | ~is_held

    def mean(values: np.ndarray) -> np.ndarray:
        real, imaginary = (
            pd.Series(part).where(counts).groupby(member).transform("mean") for part in (values.real, values.imag)
        )
        return real.to_numpy() + 1j * imaginary.to_numpy()

    place = paths.xy[own] @ (1, 1j)
    wanted = shift[own] @ (1, 1j)
    radius = place - mean(place)
    turn = mean(radius.conj() * wanted) / np.maximum(mean(radius.conj() * radius).real, LEAST_SPREAD_PX2)
    move = mean(wanted) + np.where(is_held, turn * radius, 0)
    # By node, so that a line which ends on a footprint stays on it.
    of_node = shift.copy()
    of_node[paths.node[own]] = np.column_stack([move.real, move.imag])
    return np.where(np.isin(paths.node, paths.node[own])[:, None], of_node[paths.node], shift)
