"""Tables of chips in, tables of figures out."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from plumbmap.addresses import file_name, gdal_name, is_address
from plumbmap.errors import InputError
from plumbmap.files import split_layer

MAX_ROWS = 1_000_000
MOST_TITLE_ROWS = 20
CLEAN_WORDS = {"": True, "true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}


@dataclass(frozen=True)
class Row:
    """An image with its labels: paths from a table, or whatever the caller passed."""

    image: Any
    labels: Any = None
    clean: bool = True
    before: tuple[Any, ...] = ()
    dem: Any = None

    @property
    def stem(self) -> str:
        """The name of the row's own output folder."""
        return Path(file_name(gdal_name(self.image)) if is_address(self.image) else self.image).stem


def is_table(source: object) -> bool:
    """Whether the source is a file named as a table is."""
    return isinstance(source, str | Path) and split_layer(source)[0].suffix.lower() in (".csv", ".tsv")


def read_table(path: str | Path, *, labelled: bool, with_context: bool = False) -> list[Row]:
    """The rows of a table with the column image and, if ``labelled``, labels and perhaps clean.

    ``with_context`` also reads the column dem and every column whose name starts with before. Their cells may be empty.
    """
    if is_address(path):
        raise InputError(f"{path}: a table is read from disk, though its cells may be addresses. Download it.")
    path = Path(path)
    header, records = _records(_text(path), path, "image")
    for name in ("image", "labels") if labelled else ("image",):
        if header.count(name) != 1:
            raise InputError(f"{path.name} needs one column named {name}; it has {', '.join(header)}.")
    rows = []
    for line, cells in records:
        where = f"{path.name}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header. Put quotes around names that hold a separator.")
        record = dict(zip(header, cells))
        image = _existing(path.parent, record.get("image", ""), f"{where}, column image")
        if labelled:
            labels = _existing(path.parent, record.get("labels", ""), f"{where}, column labels")
            rows.append(Row(image, labels, _is_clean(record.get("clean", ""), where)))
        elif with_context:
            filled = [(name, cell) for name, cell in zip(header, cells) if cell and _is_context(name)]
            files = [(name, _existing(path.parent, cell, f"{where}, column {name}")) for name, cell in filled]
            before = tuple(file for name, file in files if name != "dem")
            rows.append(Row(image, before=before, dem=dict(files).get("dem")))
        else:
            rows.append(Row(image))
    if not rows:
        raise InputError(f"{path.name} has no rows.")
    return rows


def read_cells(path: Path, column: str) -> pd.DataFrame:
    """Any table that has the ``column``, as text, with its header in lower case."""
    header, records = _records(_text(path), path, column)
    padding = [""] * len(header)
    return pd.DataFrame([(cells + padding)[: len(header)] for _, cells in records], columns=header)


def _is_context(column: str) -> bool:
    return column == "dem" or column.startswith("before")


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"{path.name} has more than {MAX_ROWS:,} rows, which is the limit.")
    return text


def _is_clean(cell: str, where: str) -> bool:
    if cell.lower() in CLEAN_WORDS:
        return CLEAN_WORDS[cell.lower()]
    number = pd.to_numeric(cell.replace(",", "."), errors="coerce")
    if number not in (0, 1):
        raise InputError(f"{where}: clean must be 0 or 1, not {cell!r}.")
    return bool(number)


def _records(text: str, path: Path, column: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row with a cell named ``column``, which also settles the separator."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{path.name}, line {reader.line_num}: {error}.") from error
        for i, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
            header = [cell.lower() for cell in cells]
            if column in header:
                return header, [row for row in rows[i + 1 :] if any(row[1])]
    raise InputError(f"{path.name} has no column named {column}.")


def _existing(folder: Path, cell: str, where: str) -> Path | str:
    if not cell:
        raise InputError(f"{where}: the cell is empty.")
    if is_address(cell):
        return cell
    name = cell.replace("\\", "/")
    # macOS spells an accented letter as two characters, so a table and its files may differ in that alone.
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if split_layer(folder / spelling)[0].exists():
            return folder / spelling
    raise InputError(f"{where}: {folder / name} does not exist.")


def write_table(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = list(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
