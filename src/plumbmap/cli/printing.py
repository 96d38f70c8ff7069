"""Closing summaries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click


def text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(text, value)) or "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return "-" if value is None else str(value)


def pairs(values: Mapping[str, Any], indent: str = "") -> None:
    width = max(map(len, values), default=0) + 2
    for name, value in values.items():
        if isinstance(value, dict):
            click.echo(f"{indent}{name}")
            pairs(value, indent + "  ")
        else:
            click.echo(f"{indent}{name:<{width}}{text(value)}")


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    cells = [list(columns), *([text(row.get(name)) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def closing(result: Any) -> None:
    click.echo(f"Results are in {result.folder} ({result.run['timings']['total']:.0f} s).")
