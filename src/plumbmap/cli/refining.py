"""``refine`` and ``demo``."""

from __future__ import annotations

from typing import Any

import click

import plumbmap
from plumbmap.cli import options, printing
from plumbmap.errors import InputError
from plumbmap.settings import DemoSettings, RefineSettings


@click.command(options_metavar="[OPTIONS] IMAGE LABELS")
@options.files
@options.output()
@options.bands
@click.option("--model", metavar="FILE", help="Refine with this model instead of training one.")
@options.settings(RefineSettings)
def refine(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Move vectors to where the image shows them.

    Several images form a mosaic.
    """
    image, labels = options.image_and_labels(files, band)
    if labels is None:
        raise InputError("refine needs IMAGE and LABELS.")
    result = plumbmap.refine(image, labels, **options.typed(given))
    summary, unit = result.summary, result.summary["unit"]
    directions = ("east", "north") if unit == "m" else ("in x", "in y")
    faults = {name.replace("_", " "): count for name, count in summary["network"]["changes"].items() if count}
    printing.pairs({
        "Features": [f"{count} {status}" for status, count in summary["status"].items()],
        "Whole-layer shift": [f"{value:.2f} {unit} {way}" for value, way in zip(summary["layer_shift"], directions)],
        "Local corrections": f"{summary['local_shift']:.2f} {unit} on average",
        "95% band": f"{summary['band_half_width']:.2f} {unit} either side (median)",
        "Settings used": [f"{name.replace('_', ' ')} {value:.3g} {unit}" for name, value in summary["chosen"].items()],
        "Network check": [f"{count} {name}" for name, count in faults.items()] or "nothing new",
    })  # fmt: skip
    printing.closing(result)


@click.command()
@options.output("plumbmap-demo")
@options.settings(DemoSettings)
def demo(**given: Any) -> None:
    """Try both jobs on generated scenes."""
    result = plumbmap.demo(**options.typed(given))
    summary = result.summary
    printing.pairs({
        "Streams": f"{summary['error_before']:.2f} m off before, {summary['error']:.2f} m after",
        "95% bands": f"hold {summary['coverage']:.0%} of the true lines",
        "Water": f"IoU {summary['water_iou']:.2f} with the truth",
        "Look at": ["before_after.png", "refine/report.html", "flood/map.pdf"],
    })  # fmt: skip
    printing.closing(result)
