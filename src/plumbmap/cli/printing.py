"""Closing summaries. Names come from the user's files, so no text is read as markup or as a terminal's codes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click
from rich import box
from rich.console import Console
from rich.table import Table

from plumbmap.formatting import text

if TYPE_CHECKING:
    from plumbmap.runs.result import Result
    from plumbmap.runs.summaries import MapSummary

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
UNWRAPPED_WIDTH = 10_000
"""Columns where there is no terminal, so that a row stays one line for grep."""
MOST_ZONES = 20
AREA_COLUMNS = 5
"""The zone, its three extents and its unobserved ground."""


def without_controls(line: str) -> str:
    """With a space for each character that a terminal would act on."""
    return CONTROLS.sub(" ", line)


def pairs(values: Mapping[str, object]) -> None:
    """Print names and values. A mapping among the values is a section of its own."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in _indented(values, ""):
        grid.add_row(without_controls(name), value)
    _print(grid)


def table(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> None:
    """Print the ``columns`` of ``rows``, the first to the left and the others to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, name in enumerate(columns):
        grid.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(_cell(row.get(name)) for name in columns))
    _print(grid)


def areas(rows: Sequence[Mapping[str, object]]) -> None:
    """Print the total and the first zones of a map's areas, if it has any."""
    if not rows:
        return
    total, *zones = rows
    table([total, *zones[:MOST_ZONES]], list(total)[:AREA_COLUMNS])
    if len(zones) > MOST_ZONES:
        click.echo(f"areas.csv has {len(zones) - MOST_ZONES} more zones.")
    if any(name.startswith("normal_water") and value is None for name, value in total.items()):
        click.echo("Normal water: not supplied, so rivers and lakes are counted. Give --normal-water or --before.")


def exposure(summary: MapSummary) -> None:
    """Print the total of each layer of assets, if there are any."""
    if "exposure" not in summary:
        return
    rows_each = len(summary["areas"])
    columns = [name for name in summary["exposure"][0] if name != "zone"]
    click.echo()
    table(summary["exposure"][::rows_each], columns)
    if rows_each > 1:
        click.echo("exposure.csv gives these by zone.")


def closing(result: Result[Any]) -> None:
    """Say where the results are."""
    line = f"Results are in {result.folder} ({result.run['timings']['total']:.0f} s)."
    click.echo(without_controls(line))


def _indented(values: Mapping[str, object], indent: str) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield indent + name, ""
            yield from _indented(value, indent + "  ")
        else:
            yield indent + name, _cell(value)


def _cell(value: object) -> str:
    if not isinstance(value, list):
        return without_controls(text(value))
    items = [_cell(item) for item in value]
    are_sentences = all(item.endswith(".") for item in items)
    return ("\n" if are_sentences else ", ").join(items) or "-"


def _print(grid: Table) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = UNWRAPPED_WIDTH
    with console.capture() as drawn:
        console.print(grid)
    for line in drawn.get().splitlines():
        click.echo(line.rstrip())
