"""The one design that every report shares: a single file that needs no network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plumbmap.report.render import render

LINE_COLOURS = ("#0a5fb4", "#d55e00", "#555555")


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    rows: Sequence[Mapping[str, Any]] = ()
    charts: Sequence[dict[str, Any]] = ()
    pictures: Sequence[tuple[str, str]] = ()
    """Captions and data URLs."""


def write_page(
    path: Path,
    title: str,
    run: Mapping[str, Any],
    cards: Mapping[str, Any],
    sections: Sequence[Section],
    view: Any = None,
) -> None:
    path.write_text(render("page.html", title=title, run=run, cards=cards, sections=sections, view=view), "utf-8")


def chart(
    title: str, x_label: str, rows: Sequence[Mapping[str, Any]], x: str, lines: Mapping[str, str]
) -> dict[str, Any]:
    """A line chart of ``rows``; ``lines`` maps a column to its name in the legend."""
    values = np.array([[row[name] for name in (x, *lines)] for row in rows], float).reshape(-1, len(lines) + 1)
    x_ticks, y_ticks = _ticks(values[:, 0]), _ticks(values[:, 1:])
    xs, ys = 50 + 330 * values[:, 0] / x_ticks[-1], 220 - 190 * values[:, 1:] / y_ticks[-1]
    points = [" ".join(f"{a:.1f},{b:.1f}" for a, b in zip(xs, column) if np.isfinite(b)) for column in ys.T]
    return {
        "title": title,
        "x_label": x_label,
        "x_ticks": [(50 + 330 * tick / x_ticks[-1], f"{tick:g}") for tick in x_ticks],
        "y_ticks": [(220 - 190 * tick / y_ticks[-1], f"{tick:g}") for tick in y_ticks],
        "lines": [{"name": n, "points": p, "colour": c} for n, p, c in zip(lines.values(), points, LINE_COLOURS)],
    }


def _ticks(values: np.ndarray) -> np.ndarray:
    top = np.nan_to_num(values).max(initial=0) or 1.0
    power = 10 ** np.floor(np.log10(top / 5))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= top / 5)
    return np.arange(np.ceil(top / step) + 1) * step


def reliability(curve: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    return chart(
        "Reliability",
        "predicted probability",
        curve,
        "predicted",
        {"observed": "observed share", "predicted": "perfect"},
    )
