"""``plumbmap demo``."""

from typing import Any

import plumbmap
from plumbmap.cli import options, printing
from plumbmap.settings import DemoSettings


@options.command("demo")
@options.output("plumbmap-demo")
@options.settings(DemoSettings)
def command(**given: Any) -> None:
    """Try both jobs on generated scenes."""
    result = plumbmap.demo(**options.typed(given))
    summary = result.summary
    lines = {
        "Streams": f"{summary['error_before']:.2f} m off before, {summary['error']:.2f} m after",
        "95% bands": f"hold {summary['coverage']:.0%} of the true lines",
        "Water": f"IoU {summary['water_iou']:.2f} with the truth",
        "Look at": ["before_after.png", "refine/report.html", "flood/map.pdf"],
    }
    printing.pairs(lines)
    printing.closing(result)
