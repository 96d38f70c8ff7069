"""``plumbmap evaluate``."""

from typing import Any

import click

import plumbmap
from plumbmap.cli import options, printing
from plumbmap.settings import EvaluateSettings


@options.command("evaluate")
@click.argument("result", metavar="DIR")
@click.argument("reference")
@options.output("DIR/evaluation")
@options.settings(EvaluateSettings)
def command(result: str, reference: str, **given: Any) -> None:
    """Score a result against a mask, vectors or a table."""
    scored = plumbmap.evaluate(result, reference, **options.typed(given))
    clean = scored.summary.get("clean", {})
    rows = [
        {"score": name, "value": value, "clean chips": clean.get(name)}
        for name, value in scored.summary.items()
        if not isinstance(value, list | dict)
    ]
    printing.table(rows, ["score", "value", "clean chips"] if clean else ["score", "value"])
    printing.closing(scored)
