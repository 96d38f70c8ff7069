"""``train``, ``predict`` and ``flood``."""

from __future__ import annotations

from typing import Any

import click

import plumbmap
from plumbmap.cli import options, printing
from plumbmap.settings import FloodSettings, PredictSettings, TrainSettings


@click.command(options_metavar="[OPTIONS] (IMAGE LABELS | TABLE.csv)")
@options.files
@options.output()
@options.bands
@click.option("--val", metavar="TABLE.csv", help="Chips for stopping and calibration. Default: hold some out.")
@click.option("--model", metavar="FILE", help="Start from this model; 'starter' is the packaged water model.")
@options.settings(TrainSettings)
def train(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Train a calibrated segmentation model."""
    result = plumbmap.train(*options.image_and_labels(files, band), **options.typed(given))
    summary = result.summary
    printing.pairs(
        {"Classes": summary["classes"], "Steps": summary["steps"], "Held-out IoU": summary["held_out"]["iou"]}
    )
    printing.closing(result)


@click.command(options_metavar="[OPTIONS] (IMAGE | TABLE.csv)")
@options.files
@click.option("--model", required=True, metavar="FILE", help="A model from train or refine, or 'starter'.")
@options.output()
@options.bands
@options.exclude
@options.zones
@options.settings(PredictSettings)
def predict(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Map probability, confidence and extent with a model."""
    _close(plumbmap.predict(options.image(files, band), **options.typed(given)))


@click.command(options_metavar="[OPTIONS] (IMAGE | TABLE.csv)")
@options.files
@options.output()
@options.bands
@click.option("--normal-water", metavar="FILE", help="Permanent water: a raster, polygons or an earlier result.")
@options.exclude
@options.zones
@click.option("--model", metavar="FILE", help="Your own model. Default: the packaged one.")
@options.settings(FloodSettings)
def flood(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Map water in a Sentinel-1 scene, with maps to print.

    IMAGE is a terrain-corrected file, several, or a product folder.
    """
    _close(plumbmap.flood(options.image(files, band), **options.typed(given)))


def _close(result: Any) -> None:
    if areas := result.summary.get("areas"):
        printing.table(areas[:21], list(areas[0])[:5])
    printing.closing(result)
