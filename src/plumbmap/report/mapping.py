"""The report of ``flood``, and of ``predict`` with products."""

from __future__ import annotations

from pathlib import Path

from PIL import Image

from plumbmap.report.html import Section, write_page
from plumbmap.report.render import data_url
from plumbmap.report.sheets.content import Sheet
from plumbmap.runs.record import Record
from plumbmap.runs.summaries import MapSummary

MAP_WIDTH_PX = 1280
MAPS = {"map": "For the field: map.pdf", "map_confidence": "For coordinators: map_confidence.pdf"}
HEADLINE = ("minimum", "best", "maximum", "unobserved")


def write_map_report(folder: Path, run: Record[MapSummary], sheet: Sheet) -> None:
    """The printed maps, which ``folder`` must hold already, with the areas and the sources."""
    total = sheet.areas[0]
    cards = {f"{name}, {sheet.unit_label}": total[f"{name}_{sheet.unit}"] for name in HEADLINE}
    pictures = [(caption, _reduced(folder / f"{name}.png")) for name, caption in MAPS.items()]
    meaning = (
        f"{sheet.meaning} On the model's held-out ground the maximum extent held "
        f"{run['settings']['certainty']:.0%} of the true class, "
        "and 95% of the minimum extent was the true class. A single scene can do worse."
    )
    if share := run["summary"]["unfamiliar_share"]:
        meaning += f" {share:.0%} of this scene looks unlike the training data."
    sections = [
        Section("Maps", sheet.limits, pictures=pictures),
        Section("Areas", meaning, sheet.areas),
        Section("Sources", " ".join(sheet.sources)),
    ]
    write_page(folder / "report.html", sheet.title, run, cards, sections)


def _reduced(path: Path) -> str:
    with Image.open(path) as image:
        height = round(image.height * MAP_WIDTH_PX / image.width)
        return data_url(image.resize((MAP_WIDTH_PX, height)))
