"""The command line: a thin shell over the Python functions of the same names."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

import plumbmap
from plumbmap.cli import checking, mapping, refining
from plumbmap.errors import InputError
from plumbmap.progress import log


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(plumbmap.__version__)
def app() -> None:
    """Maps that know how wrong they are. Distances are ground metres, or pixels without georeferencing."""


for command in (
    refining.demo, checking.inspect, refining.refine, mapping.train, mapping.predict, mapping.flood,
    checking.evaluate, checking.compare,
):  # fmt: skip
    app.add_command(command)


class StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up on each call, because a progress bar replaces sys.stderr to keep its own line.
        print("Warning: " * (record.levelno > logging.INFO) + record.getMessage(), file=sys.stderr)


def _after_loading(name: str, callback: Callable[..., None], /, **given: Any) -> None:
    """The garbage collector would spend a second searching the libraries' objects, which live until the end."""
    gc.disable()
    getattr(plumbmap, name)
    gc.freeze()
    gc.enable()
    callback(**given)


def main() -> None:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks Linux for huge pages, and meets fewer faults
    for name, each in app.commands.items():
        assert each.callback
        each.callback = partial(_after_loading, name, each.callback)
    log.addHandler(StandardError())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (InputError, OSError, FloatingPointError, MemoryError) as error:
        click.echo(f"Error: {error or 'Out of memory.'}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
