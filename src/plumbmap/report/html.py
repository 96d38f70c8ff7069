"""The one design that every report shares: a single file that needs no network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plumbmap.report.charts import Chart
from plumbmap.report.render import render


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
    view: Mapping[str, Any] | None = None,
) -> None:
    """The run's warnings, the headline ``cards``, the map viewer if there is a ``view``, and the ``sections``."""
    page = render("page.html", title=title, run=run, cards=cards, sections=sections, view=view)
    path.write_text(page, "utf-8")
