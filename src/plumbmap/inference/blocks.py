"""Running a pure function over blocks with Dask: on local threads, or on an existing cluster."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask.threaded
import torch
from threadpoolctl import threadpool_limits

from plumbmap.errors import InputError
from plumbmap.settings import ClusterSettings

Item = TypeVar("Item")


def cores() -> int:
    return torch.get_num_threads()


@contextmanager
def side_by_side(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that share the cores out among themselves, which is quicker than each using all of them."""
    before = cores()
    jobs = min(jobs, before)
    pool = ThreadPoolExecutor(jobs, initializer=torch.set_num_threads, initargs=(before // jobs,))
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)


def run_blocks(
    work: Callable[[Item], Any], items: Sequence[Item], take: Callable[[Item, Any], None], settings: ClusterSettings
) -> None:
    """Call ``take(item, work(item))`` for every item, in any order. Few results are in memory at a time.

    ``work`` must be pure and picklable. ``take`` always runs in this process, perhaps on several threads at once.
    """
    if not items:
        return
    if settings.scheduler:
        return _on_cluster(work, items, take, settings.scheduler)
    graph = {f"block-{i}": (partial(_one, work, take, item),) for i, item in enumerate(items)}
    with side_by_side(min(settings.workers or 4, len(items), os.cpu_count() or 1)) as pool:
        dask.threaded.get(graph, list(graph), pool=pool)


def _one(work: Callable[[Item], Any], take: Callable[[Item, Any], None], item: Item) -> None:
    take(item, work(item))


def _call(work: Callable[[Item], Any], item: Item) -> Any:
    return work(item)


def _on_cluster(
    work: Callable[[Item], Any], items: Sequence[Item], take: Callable[[Item, Any], None], address: str
) -> None:
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError(
            "--scheduler needs dask.distributed. Install plumbmap with its 'distributed' extra."
        ) from error
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        # Submitted rather than scattered, so that the scheduler can make it again if its worker dies.
        shared = client.submit(partial, work, pure=False)
        waiting, running, finished = iter(items), {}, as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for item in islice(waiting, count):
                future = client.submit(partial(_call, item=item), shared, pure=False, retries=2)
                running[future] = item
                finished.add(future)

        submit(max(2 * sum(client.nthreads().values()), 4))
        for future in finished:
            take(running.pop(future), future.result())
            submit(1)
