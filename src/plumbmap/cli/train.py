"""``plumbmap train``."""

from typing import Any

import plumbmap
from plumbmap.cli import arguments, options, printing
from plumbmap.settings import TrainSettings


@options.command("train", "(IMAGE LABELS | TABLE.csv)")
@options.files
@options.output()
@options.bands
@options.option("--val", metavar="TABLE.csv", help="Chips for stopping and calibration. Default: hold some out.")
@options.option("--model", metavar="FILE", help="Start from this model; 'starter' is the packaged water model.")
@options.settings(TrainSettings)
def command(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Train a calibrated segmentation model."""
    image, labels = arguments.image_and_labels(files, band)
    result = plumbmap.train(image, labels, **options.typed(given))
    summary = result.summary
    lines = {"Classes": summary["classes"], "Steps": summary["steps"], "Held-out IoU": summary["held_out"]["iou"]}
    printing.pairs(lines)
    printing.closing(result)
