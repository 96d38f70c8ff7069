"""``plumbmap predict``."""

from typing import Any

import plumbmap
from plumbmap.cli import arguments, options, printing
from plumbmap.settings import PredictSettings


@options.command("predict", "(IMAGE | TABLE.csv)")
@options.files
@options.option(
    "--model", metavar="FILE", help="A model from train or refine, or 'starter'. Required unless --settings has one."
)
@options.output()
@options.bands
@options.area
@options.exclude
@options.zones
@options.settings(PredictSettings)
def command(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Map probability, confidence and extent with a model."""
    result = plumbmap.predict(arguments.image(files, band), **options.typed(given))
    printing.areas(result.summary.get("areas", []))
    printing.closing(result)
