"""Blocks on the workers of a Dask scheduler."""

from __future__ import annotations

import asyncio
import io
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import torch

from plumbmap import notices
from plumbmap.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


CONNECT_TIMEOUT_S = 15
RETRIES = 2
QUEUED_PER_THREAD = 2
FEWEST_QUEUED = 4


def run_on_cluster[Item, Output](
    work: Callable[[Item], Output], items: Iterable[Item], take: Callable[[Item, Output], object], address: str
) -> None:
    """As `run_blocks`. The warnings that ``work`` gives on a worker are given again here."""
    with connect(address) as client:
        try:
            _stream(client, work, items, take)
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ConnectionError(
                f"The Dask scheduler at {address} stopped answering. Run the same command again, with it or without."
            ) from error


def connect(address: str) -> Client:
    """A client of our own, which does not become the default of the caller's Dask work."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "--scheduler needs dask.distributed. Install plumbmap with its 'distributed' extra."
        ) from error
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
            thread.submit(asyncio.run, _greet(address)).result()
        return Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({str(error) or 'no answer'}). "
            "Check the address, or leave out --scheduler."
        ) from error


async def _greet(address: str) -> None:
    """A Client would wait for ever on a port that takes the connection and says nothing."""
    from distributed import Security, comm

    connecting = comm.connect(address, CONNECT_TIMEOUT_S, **Security().get_connection_args("client"))
    connection = await asyncio.wait_for(connecting, CONNECT_TIMEOUT_S)
    await connection.close()


def _stream[Item, Output](
    client: Client, work: Callable[[Item], Output], items: Iterable[Item], take: Callable[[Item, Output], object]
) -> None:
    """Keeps a few items queued for each of the workers' threads, so that results do not pile up."""
    from distributed import as_completed

    # Submitted rather than scattered, so that the scheduler can make it again if its worker dies.
    shared = client.submit(_unpacked, _packed(work), pure=False)
    waiting = iter(items)
    running = {}
    finished = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for item in islice(waiting, count):
            future = client.submit(partial(_with_warnings, item=item), shared, pure=False, retries=RETRIES)
            running[future] = item
            finished.add(future)

    threads = sum(client.nthreads().values())
    submit(max(QUEUED_PER_THREAD * threads, FEWEST_QUEUED))
    for future in finished:
        output, warnings = future.result()
        for warning in warnings:
            notices.warn(warning)
        take(running.pop(future), output)
        submit(1)


def _packed[Item, Output](work: Callable[[Item], Output]) -> bytes:
    """Dask's own pickles would tie each tensor to the device that it has here."""
    import cloudpickle

    buffer = io.BytesIO()
    torch.save(work, buffer, pickle_module=cloudpickle)
    return buffer.getvalue()


def _unpacked(packed: bytes) -> Callable:
    """On a worker without a card, tensors that were on the client's come to the processor."""
    device = None if torch.cuda.is_available() else "cpu"
    return torch.load(io.BytesIO(packed), map_location=device, weights_only=False)


def _with_warnings[Item, Output](work: Callable[[Item], Output], item: Item) -> tuple[Output, list[str]]:
    with notices.collecting() as warnings:
        return work(item), warnings
