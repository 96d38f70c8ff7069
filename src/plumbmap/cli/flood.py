"""``plumbmap flood``."""

from typing import Any

import plumbmap
from plumbmap.cli import arguments, options, printing
from plumbmap.settings import FloodSettings


@options.command("flood", "(IMAGE | TABLE.csv)")
@options.files
@options.output()
@options.bands
@options.area
@options.option("--before", metavar="FILE", multiple=True, help="An earlier scene of the same ground. Repeat it.")
@options.option("--dem", metavar="FILE", help="Heights, to rule out hill shadow.")
@options.option("--normal-water", metavar="FILE", help="Permanent water: a raster, polygons or an earlier result.")
@options.exclude
@options.zones
@options.option(
    "--assets",
    metavar="FILE",
    multiple=True,
    help="Points, lines, polygons, a raster of counts or a run of refine, to count what lies in the water. Repeat it.",
)
@options.option(
    "--landmarks", metavar="FILE", multiple=True, help="Places, roads or borders to draw but not count. Repeat it."
)
@options.option("--model", metavar="FILE", help="Your own model. Default: the packaged one.")
@options.settings(FloodSettings)
def command(files: tuple[str, ...], band: tuple[str, ...], **given: Any) -> None:
    """Map water in a Sentinel-1 scene, with maps to print.

    IMAGE is a terrain-corrected file, several, or a product folder.
    """
    result = plumbmap.flood(arguments.image(files, band), **options.typed(given))
    printing.areas(result.summary.get("areas", []))
    printing.exposure(result.summary)
    printing.closing(result)
