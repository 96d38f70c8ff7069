"""``inspect``, ``evaluate`` and ``compare``."""

from __future__ import annotations

from typing import Any

import click

import plumbmap
from plumbmap.cli import options, printing
from plumbmap.settings import CompareSettings, EvaluateSettings, RefineSettings


@click.command(options_metavar="[OPTIONS] IMAGE [LABELS]")
@options.files
@options.bands
@options.settings(RefineSettings)
def inspect(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Show what would be made of the input."""
    printing.pairs(plumbmap.inspect(*options.image_and_labels(files, band), **options.typed(given)))


@click.command()
@click.argument("result", metavar="DIR")
@click.argument("reference")
@options.output("DIR/evaluation")
@options.settings(EvaluateSettings)
def evaluate(result: str, reference: str, **given: Any) -> None:
    """Score a result against a mask, vectors or a table."""
    scored = plumbmap.evaluate(result, reference, **options.typed(given))
    summary, clean = scored.summary, scored.summary.get("clean", {})
    scalars = (name for name, value in summary.items() if not isinstance(value, list | dict))
    rows = [{"score": name, "value": summary[name], "clean chips": clean.get(name)} for name in scalars]
    printing.table(rows, list(rows[0])[: 3 if clean else 2])
    printing.closing(scored)


@click.command(options_metavar="[OPTIONS] (IMAGE LABELS | TABLE.csv)")
@options.files
@click.option("--reference", required=True, metavar="FILE", help="The true vectors, or a table of test chips.")
@options.output()
@options.bands
@options.settings(CompareSettings)
def compare(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Compare methods, networks or settings on your data."""
    result = plumbmap.compare(*options.image_and_labels(files, band), **options.typed(given))
    table = result.summary["table"]
    shown = ("name", "error", "coverage", "line_iou", "iou", "f1", "avu", "ece", "auroc", "seconds")
    printing.table(table, [name for name in shown if name in table[0]])
    printing.closing(result)
