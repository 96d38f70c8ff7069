"""Sets of linked items."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def components(a: np.ndarray, b: np.ndarray, count: int) -> tuple[int, np.ndarray]:
    """How many sets the links from ``a`` to ``b`` make of ``count`` items, and the set of each."""
    return connected_components(sparse.coo_array((np.ones(len(a)), (a, b)), (count, count)), directed=False)
