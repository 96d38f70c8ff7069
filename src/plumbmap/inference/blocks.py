"""Running a pure function over blocks: on local threads, or on an existing Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from plumbmap import notices
from plumbmap.inference.cluster import run_on_cluster
from plumbmap.settings import ClusterSettings

DEFAULT_WORKERS = 4


def cores() -> int:
    """The number of threads that this process may use for arithmetic."""
    return torch.get_num_threads()


@contextmanager
def side_by_side(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that share the cores out among themselves, which is quicker than each using all of them."""
    available = cores()
    threads = min(jobs, available)
    inherit_notices = notices.inheritance()

    def start_thread() -> None:
        inherit_notices()
        cores()  # torch sets a thread up on its first use, which would undo the next line
        torch.set_num_threads(available // threads)

    pool = ThreadPoolExecutor(threads, initializer=start_thread)
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(available)


def run_blocks[Item, Output](
    work: Callable[[Item], Output],
    items: Sequence[Item],
    take: Callable[[Item, Output], object],
    settings: ClusterSettings,
) -> None:
    """Call ``take(item, work(item))`` for every item, in any order. Few results are in memory at a time.

    ``work`` must be pure and picklable. ``take`` always runs in this process, perhaps on several threads at once.
    """
    if not items:
        return
    if settings.scheduler:
        run_on_cluster(work, items, take, settings.scheduler)
        return

    def work_and_take(item: Item) -> None:
        take(item, work(item))

    workers = min(settings.workers or DEFAULT_WORKERS, len(items), os.cpu_count() or 1)
    with side_by_side(workers) as pool:
        list(pool.map(work_and_take, items))
