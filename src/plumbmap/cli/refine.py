"""``plumbmap refine``."""

from typing import Any

import plumbmap
from plumbmap.cli import arguments, options, printing
from plumbmap.errors import InputError
from plumbmap.runs.summaries import RefineSummary
from plumbmap.settings import RefineSettings


@options.command("refine", "IMAGE LABELS")
@options.files
@options.output()
@options.bands
@options.option("--model", metavar="FILE", help="Refine with this model instead of training one.")
@options.option(
    "--join", multiple=True, metavar="DIR", help="A finished run beside this one, whose features these must meet."
)
@options.settings(RefineSettings)
def command(files: tuple[str, ...], band: tuple[str, ...], join: tuple[str, ...], **given: Any) -> None:
    """Move vectors to where the image shows them.

    Several images form a mosaic.
    """
    image, labels = arguments.image_and_labels(files, band)
    if labels is None:
        raise InputError("refine needs IMAGE and LABELS.")
    result = plumbmap.refine(image, labels, join=join or None, **options.typed(given))
    printing.pairs(_approach(result.summary) | _findings(result.summary))
    printing.closing(result)


def _approach(summary: RefineSummary) -> dict[str, object]:
    return {
        "Labels taken as": summary.get("feature", "other"),
        "Seen with": summary.get("knowledge", "labels"),
        "Correction": summary.get("correction", "detail"),
    }


def _findings(summary: RefineSummary) -> dict[str, object]:
    unit = summary["unit"]
    directions = ("east", "north") if unit == "m" else ("in x", "in y")
    return {
        "Features": [f"{count} {status}" for status, count in summary["status"].items()],
        "Whole-layer shift": [f"{value:.2f} {unit} {way}" for value, way in zip(summary["layer_shift"], directions)],
        "Local corrections": f"{summary['local_shift']:.2f} {unit} on average",
        "95% band": f"{summary['band_half_width']:.2f} {unit} either side (median)",
        "Settings used": [f"{_words(name)} {value:.3g} {unit}" for name, value in summary["chosen"].items()],
        "Network check": network_check(summary),
    }


def network_check(summary: RefineSummary) -> list[str]:
    """The new faults, in words."""
    changes = summary["network"]["changes"]
    return [f"{count} {_words(name)}" for name, count in changes.items() if count] or ["nothing new"]


def _words(name: str) -> str:
    return name.replace("_", " ")
