"""Linear algebra on stacks of small matrices, on as many threads as the caller lends."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from threadpoolctl import threadpool_limits

SMALLEST_HALVED = 32
"""Rows of a matrix. Below this, halving it costs more than it saves."""

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Let `each` use this many threads. The matrices are too small to gain from threads within one product."""
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(count) as pool:
        token = _pool.set(pool if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def each[Item, Output](work: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """As `map`. The outputs come in order, so that their sum does not depend on the number of threads."""
    pool = _pool.get()
    return pool.map(work, items) if pool else map(work, items)


def whitening(matrices: np.ndarray) -> np.ndarray:
    """For each positive definite A = L Lᵀ, the lower triangular W = L⁻¹, so that A⁻¹ = Wᵀ W.

    In halves: L₂₁ = A₂₁ W₁₁ᵀ, W₂₂ whitens A₂₂ - L₂₁ L₂₁ᵀ, and W₂₁ = -W₂₂ L₂₁ W₁₁. SciPy's LAPACK is no faster at
    these sizes, and it holds the interpreter's lock, so that threads would take turns.
    """
    size = matrices.shape[-1]
    if size < SMALLEST_HALVED:
        return np.linalg.inv(np.linalg.cholesky(matrices))
    half = size // 2
    first = whitening(matrices[..., :half, :half])
    below = matrices[..., half:, :half] @ first.mT
    second = whitening(matrices[..., half:, half:] - below @ below.mT)
    whole = np.zeros(matrices.shape)
    whole[..., :half, :half] = first
    whole[..., half:, half:] = second
    whole[..., half:, :half] = -second @ (below @ first)
    return whole
