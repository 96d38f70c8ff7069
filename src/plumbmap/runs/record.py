"""``run.json``: what a run read, decided, found and wrote."""

import json
import math
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from plumbmap import __version__
from plumbmap.errors import InputError

FORMAT = 1
RECORD = "run.json"
LIBRARIES = ("torch", "numpy", "scipy", "rasterio", "pyogrio", "shapely", "pyproj")


class Record[Summary](TypedDict):
    """The content of ``run.json``."""

    format: int
    """The version of this record's layout."""
    command: str
    """The command that made the run."""
    finished: str
    """In UTC, as ISO 8601."""
    inputs: dict[str, list[str]]
    """Whole paths, and addresses without their tokens, by role; ``in memory`` for what was no file."""
    arguments: NotRequired[dict[str, Any]]
    """The files and addresses of options as they were given, from which a run is repeated. Tokens are withheld."""
    settings: dict[str, Any]
    """Every setting, as it was used."""
    seed: int | None
    """Of the random numbers, where the command has any."""
    versions: dict[str, str]
    """Of plumbmap, Python and the libraries that can change a result."""
    timings: dict[str, float]
    """Seconds by stage, and ``total``."""
    warnings: list[str]
    """Every warning, whatever the state of logging, with those of a table's rows and of work before a resume."""
    decisions: NotRequired[list[str]]
    """What was made of the inputs, and why. Records of 0.1.0 have none."""
    summary: Summary
    """The command's figures."""
    outputs: list[str]
    """The run's files and folders. Each folder has a record of its own."""


def read_record(folder: Path) -> Record[Any]:
    """The record of the finished run in ``folder``."""
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} holds no finished run: it has no {RECORD}.")
    damaged = InputError(f"{path} is damaged or is not plumbmap's.")
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise damaged
    if record["format"] > FORMAT:
        raise InputError(f"{path} has format {record['format']}; this plumbmap reads up to {FORMAT}. Upgrade plumbmap.")
    if not isinstance(record.get("command"), str) or not isinstance(record.get("outputs"), list):
        raise damaged
    return record  # type: ignore[return-value]


@cache
def versions() -> dict[str, str]:
    """Of plumbmap, Python and the libraries that can change a result."""
    ours = {"plumbmap": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in LIBRARIES}


def plain(value: Any) -> Any:
    """Strict JSON: no NumPy types, and null for what is not a number."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
