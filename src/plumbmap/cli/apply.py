"""``plumbmap apply``."""

from typing import Any

import click

import plumbmap
from plumbmap.cli import options, printing
from plumbmap.settings.editing import ApplySettings


@options.command("apply")
@click.argument("run")
@click.argument("vectors", metavar="LAYER")
@options.output()
@options.settings(ApplySettings)
def command(run: str, vectors: str, **given: Any) -> None:
    """Move another layer by the correction of a run.

    RUN is a folder that refine or review wrote. LAYER holds points, lines or polygons, in any CRS.
    """
    result = plumbmap.apply(run, vectors, **options.typed(given))
    summary = result.summary
    printing.pairs({
        "Moved": f"{summary['moved']:,} of {summary['features']:,} features",
        "Sigma": f"{summary['sigma']:.2f} {summary['unit']} (median)",
    })  # fmt: skip
    printing.closing(result)
