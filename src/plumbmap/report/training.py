"""The report of ``train``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from plumbmap.report import palette
from plumbmap.report.charts import chart, reliability
from plumbmap.report.html import Section, write_page
from plumbmap.report.pictures import coloured, painter, strip
from plumbmap.report.render import data_url
from plumbmap.runs.record import Record
from plumbmap.runs.summaries import TrainSummary

if TYPE_CHECKING:
    from plumbmap.training.examples import Example

EXAMPLE_PX = 200


def write_training_report(path: Path, run: Record[TrainSummary], examples: Sequence[Example]) -> None:
    """The losses, the reliability on held-out ground, and some of that ground as pictures."""
    summary = run["summary"]
    cards = {
        "IoU on held-out ground": summary["held_out"]["iou"],
        "steps": summary["steps"],
        "blocks trained on": summary["training_blocks"],
        "blocks held out": len(summary["held_out_blocks"]),
    }
    note = "The held-out ground chose the weights and the calibration, so its scores flatter a little."
    if "starting_model" in summary:
        cards["IoU of the starting model there"] = summary["starting_model"]["iou"]
    losses = {"loss": "training", "held_out_loss": "held-out log loss"}
    charts = [
        chart("Loss", "step", summary["history"], "step", losses),
        reliability(summary["held_out"]["reliability"]),
    ]
    sections = [
        Section("Training", note, charts=charts),
        Section("Held-out examples", pictures=[_picture(example) for example in examples]),
    ]
    write_page(path, f"Model of {', '.join(summary['classes'])}", run, cards, sections)


def _picture(example: Example) -> tuple[str, str]:
    image = painter(example.scene, example.window)(example.window)
    panels = [image, coloured(example.labels, palette.EXTENT), coloured(example.extent, palette.EXTENT)]
    return f"{example.scene.label}: image, labels, extents", data_url(strip(panels, EXAMPLE_PX))
