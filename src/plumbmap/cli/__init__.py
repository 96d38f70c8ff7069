"""The command line: a thin shell over the Python functions of the same names."""

from __future__ import annotations

import logging
import signal
import sys
from functools import partial

import click

from plumbmap import __version__
from plumbmap.cli import checking, mapping, process, refining
from plumbmap.errors import InputError
from plumbmap.progress import log


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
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


def main() -> None:
    for name, each in app.commands.items():
        assert each.callback
        each.callback = partial(process.tuned, name, each.callback)
    log.addHandler(StandardError())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (InputError, OSError, FloatingPointError, MemoryError) as error:
        click.echo(f"Error: {error or 'Out of memory.'}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
