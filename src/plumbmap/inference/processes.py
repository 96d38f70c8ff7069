"""Sharing out work that is mostly Python, such as drawing maps, between this process and helpers.

The helpers are new interpreters. `multiprocessing` would run the caller's script again in each, or fork its threads.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

import torch

from plumbmap import notices


def share_out[Item](
    work: Callable[[Item], object], items: Sequence[Item], done: Callable[[Item], object], processes: int
) -> None:
    """Call ``work(item)`` in any of so many processes, this one among them, and then ``done(item)`` in this one.

    No item waits for a helper to start. One that fails in a helper is tried again here, where its error is raised.
    """
    waiting = deque(items)
    threads = torch.get_num_threads()
    threads_each = max(threads // processes, 1)
    helpers = [_Helper(work, waiting, done, threads_each) for _ in range(processes - 1)]

    def work_here() -> None:
        for item in iter(lambda: _next(waiting), None):
            work(item)
            done(item)

    torch.set_num_threads(threads_each)
    try:
        work_here()
        for helper in helpers:
            helper.finish()
        work_here()
    finally:
        for helper in helpers:
            helper.stop()
        torch.set_num_threads(threads)


def _next[Item](waiting: deque[Item]) -> Item | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


class _Helper[Item]:
    """A process, and the thread that feeds it."""

    def __init__(
        self, work: Callable[[Item], object], waiting: deque[Item], done: Callable[[Item], object], threads: int
    ) -> None:
        self._is_ready = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(threads)},
        )
        self._thread = threading.Thread(target=self._feed, args=(work, waiting, done, notices.inheritance()))
        self._thread.start()

    def _feed(self, work: Any, waiting: deque[Item], done: Callable[[Item], object], inherit: Any) -> None:
        inherit()
        self._is_ready = self._take(work)
        while self._is_ready and (item := _next(waiting)) is not None:
            try:
                if not self._take(item):
                    raise ChildProcessError
                done(item)
            except Exception:
                waiting.appendleft(item)
                return

    def _take(self, message: object) -> bool:
        """Whether the helper has dealt with the message."""
        assert self._process.stdin and self._process.stdout
        try:
            _send(message, self._process.stdin)
            return bool(self._process.stdout.read(1))
        except Exception:  # the helper has gone, or the message cannot be pickled
            return False

    def finish(self) -> None:
        """Wait for the item in hand."""
        if self._is_ready:
            self._thread.join()

    def stop(self) -> None:
        self._process.kill()
        self._thread.join()
        with suppress(OSError):
            self._process.communicate()


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    """Take the work, then its items, until the pipe closes. A byte answers each."""
    answers = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing printed passes for an answer
    work = pickle.load(sys.stdin.buffer)
    while os.write(answers, b"."):
        work(pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _serve()
