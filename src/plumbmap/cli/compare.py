"""``plumbmap compare``."""

from typing import Any

import plumbmap
from plumbmap.cli import arguments, options, printing
from plumbmap.settings import CompareSettings

SHOWN = ("name", "error", "coverage", "line_iou", "iou", "f1", "avu", "ece", "auroc", "seconds")


@options.command("compare", "(IMAGE LABELS | TABLE.csv)")
@options.files
@options.option("--reference", required=True, metavar="FILE", help="The true vectors, or a table of test chips.")
@options.output()
@options.bands
@options.settings(CompareSettings)
def command(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Compare methods, networks or settings on your data."""
    image, labels = arguments.image_and_labels(files, band)
    result = plumbmap.compare(image, labels, **options.typed(given))
    table = result.summary["table"]
    printing.table(table, [name for name in SHOWN if name in table[0]])
    printing.closing(result)
