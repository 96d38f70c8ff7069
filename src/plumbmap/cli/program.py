"""What surrounds every command: its messages on standard error, and its exit status."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from plumbmap.addresses import redacted
from plumbmap.cli.printing import without_controls
from plumbmap.errors import InputError, memory_advice
from plumbmap.progress import log

WRONG_INPUT = 2
OTHER_FAILURE = 1


class Program(click.Group):
    """The group of commands. A failure that the user can mend ends in one message, not a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added."""
        return list(self.commands)

    def main(self, *arguments: Any, **options: Any) -> Any:
        """As click's, but what the console's encoding lacks is written as an escape."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command with its log shown."""
        try:
            with _log_shown():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone, as after `| head`
        except InputError as error:
            _fail(ctx, str(error), WRONG_INPUT)
        except (OSError, FloatingPointError) as error:
            _fail(ctx, str(error), OTHER_FAILURE)
        except (MemoryError, RuntimeError) as error:
            advice = memory_advice(error, ctx.invoked_subcommand or "")
            if advice is None:
                raise
            _fail(ctx, advice, OTHER_FAILURE)


def _fail(ctx: click.Context, message: str, status: int) -> None:
    click.echo(f"Error: {without_controls(redacted(message))}", err=True)
    ctx.exit(status)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno > logging.INFO else ""
        # sys.stderr is looked up on each call, because a progress bar replaces it to keep its own line.
        print(prefix + without_controls(record.getMessage()), file=sys.stderr)


@contextmanager
def _log_shown() -> Iterator[None]:
    handler = _StandardError()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
