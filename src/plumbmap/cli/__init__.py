"""The command line: a thin shell over the Python functions of the same names."""

import signal
from functools import partial

import click

from plumbmap import __version__
from plumbmap.cli import apply, compare, demo, evaluate, flood, inspect, predict, process, refine, review, train
from plumbmap.cli.program import Program


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def app() -> None:
    """Maps that know how wrong they are. Distances are ground metres, or pixels without georeferencing."""


for module in (demo, inspect, refine, review, apply, flood, train, predict, evaluate, compare):
    app.add_command(module.command)


def main() -> None:
    """Run a command in a process of its own."""
    for name, command in app.commands.items():
        assert command.callback
        command.callback = partial(process.tuned, name, command.callback)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app()
