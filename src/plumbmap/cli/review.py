"""``plumbmap review``."""

from typing import Any

import click

import plumbmap
from plumbmap.cli import options, printing
from plumbmap.cli.refine import network_check
from plumbmap.settings.editing import ReviewSettings


@options.command("review")
@click.argument("run")
@click.argument("decisions")
@options.output()
@options.settings(ReviewSettings)
def command(run: str, decisions: str, **given: Any) -> None:
    """Apply an editor's decisions to a run of refine.

    DECISIONS is the table that the run's report saves, or an edited copy of refined.gpkg with a field decision.
    """
    result = plumbmap.review(run, decisions, **options.typed(given))
    summary = result.summary
    printing.pairs({
        "Decisions": [f"{count} {word}" for word, count in summary["decisions"].items()],
        "Bent to keep junctions": summary["bent"],
        "Network check": network_check(summary),
    })  # fmt: skip
    printing.closing(result)
