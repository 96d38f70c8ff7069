"""Tables of chips in, tables of figures out."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plumbmap.errors import InputError
from plumbmap.files import split_layer

MAX_ROWS = 1_000_000
YES, NO = ("", "1", "1.0", "1,0", "true", "yes", "y"), ("0", "0.0", "0,0", "false", "no", "n")


@dataclass(frozen=True)
class Row:
    """An image with its labels: paths from a table, or whatever the caller passed."""

    image: Any
    labels: Any = None
    clean: bool = True

    @property
    def stem(self) -> str:
        return Path(self.image).stem


def is_table(source: Any) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in (".csv", ".tsv")


def read_table(path: str | Path, *, labelled: bool) -> list[Row]:
    path = Path(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"{path.name} has more than {MAX_ROWS:,} rows, which is the limit.")
    needed = ["image", "labels"] if labelled else ["image"]
    header, records = _records(text, path)
    if wrong := [name for name in needed if header.count(name) != 1]:
        raise InputError(f"{path.name} needs one column named {wrong[0]}; it has {', '.join(header)}.")
    rows = []
    for line, cells in records:
        record, where = dict(zip(header, cells)), f"{path.name}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header. Put quotes around names that hold a separator.")
        clean = record.get("clean", "").lower()
        if labelled and clean not in YES + NO:
            raise InputError(f"{where}: clean must be 0 or 1, not {clean!r}.")
        files = [_existing(path.parent, record.get(name, ""), f"{where}, column {name}") for name in needed]
        rows.append(Row(files[0], files[1] if labelled else None, clean not in NO))
    if not rows:
        raise InputError(f"{path.name} has no rows.")
    return rows


def _records(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row with an ``image`` cell, which also settles the separator."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{path.name}, line {reader.line_num}: {error}.") from error
        for i, (_, cells) in enumerate(rows[:20]):
            if "image" in (header := [cell.lower() for cell in cells]):
                return header, [row for row in rows[i + 1 :] if any(row[1])]
    raise InputError(f"{path.name} has no column named image.")


def _existing(folder: Path, cell: str, where: str) -> Path:
    path = folder / cell.replace("\\", "/")
    if not cell or not split_layer(path)[0].exists():
        raise InputError(f"{where}: {f'{path} does not exist' if cell else 'the cell is empty'}.")
    return path


def write_table(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = list(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
