"""The one design that every report shares: a single file that needs no network."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plumbmap.files import split_layer
from plumbmap.report.charts import Chart
from plumbmap.report.render import TEMPLATES

URL_FOLDER = r"\b\w+://[^\s?]*/|(?<=\S)\?\S+=\S+"
"""All of a URL but its file's name. The query can hold a key."""


@dataclass(frozen=True)
class Section:
    """A heading with what stands under it. One with nothing to show is left out."""

    title: str
    text: str = ""
    rows: Sequence[Mapping[str, Any]] = ()
    charts: Sequence[Chart | None] = ()
    pictures: Sequence[tuple[str, str]] = ()
    """Captions and data URLs."""

    def __bool__(self) -> bool:
        return bool(self.text or self.rows or any(self.charts) or self.pictures)


def write_page(
    path: Path,
    title: str,
    run: Mapping[str, Any],
    cards: Mapping[str, object],
    sections: Sequence[Section],
    template: str = "page.html",
    **more: object,
) -> None:
    """The run's warnings, the headline ``cards`` and the ``sections``. Another ``template`` adds to these."""
    page = TEMPLATES.get_template(template)
    pieces = page.generate(title=title, run=_without_folders(run), cards=cards, sections=sections, **more)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(pieces)


def _without_folders(run: Mapping[str, Any]) -> dict[str, Any]:
    """A page is passed on, so it names files but not where they are. ``run.json`` keeps that."""
    sources = [split_layer(name)[0] for names in run["inputs"].values() for name in names]
    folders = {str(source.parent) for source in sources if source.is_absolute() and source.parent.name}
    known = [re.escape(folder + os.sep) for folder in sorted(folders, key=len, reverse=True)]
    pattern = re.compile("|".join([URL_FOLDER, *known]))

    def cleaned(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: cleaned(item) for name, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        return pattern.sub("", value) if isinstance(value, str) else value

    return {name: value if name == "summary" else cleaned(value) for name, value in run.items()}
