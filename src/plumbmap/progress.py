"""Progress bars on standard error. They show when the ``plumbmap`` logger is set to INFO, as the command line does."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("plumbmap")
FEWEST_LOGGED_STEPS = 20
QUIET_SECONDS = 20
"""A job logs no progress before it has run this long."""
EVERY_PERCENT = "PLUMBMAP_PROGRESS"
"""With this variable set, every percent is logged at once, for a program that draws a bar of its own."""


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function that advances a bar by one. Where there is no terminal, long jobs log each tenth."""
    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    columns = [name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()]
    hidden = not (console.is_terminal and log.isEnabledFor(logging.INFO))
    hidden |= threading.current_thread() is not threading.main_thread()  # a terminal has room for one bar
    progress = Progress(*columns, console=console, transient=True)
    with nullcontext() if hidden else progress:  # older versions of Rich print a blank line for a disabled one
        progress.add_task(title, total=total)
        (task,) = progress.tasks

        def advance() -> None:
            progress.advance(task.id)
            is_long = total >= FEWEST_LOGGED_STEPS and (task.elapsed or 0) > QUIET_SECONDS
            is_new_percent = 100 * task.completed % max(total, 1) < 100
            is_due = is_new_percent if os.environ.get(EVERY_PERCENT) else is_long and not task.completed % (total // 10)
            if hidden and is_due:
                log.info("%s: %.0f%%", title, task.percentage)

        yield advance
