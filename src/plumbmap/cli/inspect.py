"""``plumbmap inspect``."""

from typing import Any

import plumbmap
from plumbmap.cli import arguments, options, printing
from plumbmap.settings import RefineSettings


@options.command("inspect", "IMAGE [LABELS]")
@options.files
@options.bands
@options.settings(RefineSettings)
def command(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Show what would be made of the input."""
    image, labels = arguments.image_and_labels(files, band)
    printing.pairs(plumbmap.inspect(image, labels, **options.typed(given)))
