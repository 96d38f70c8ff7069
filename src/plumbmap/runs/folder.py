"""The output folder. Results are built in ``.partial`` and moved into place only when all are done."""

from __future__ import annotations

import glob
import hashlib
import json
import math
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from plumbmap import __version__
from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.notices import collecting
from plumbmap.progress import log
from plumbmap.settings import Settings

FORMAT = 1
RECORD = "run.json"
LIBRARIES = ("torch", "numpy", "scipy", "rasterio", "pyogrio", "shapely", "pyproj")


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run. If no output folder was given, its files last as long as this object."""

    folder: Path
    run: dict[str, Any] = field(repr=False)
    keep_alive: Any = field(default=None, repr=False)

    @classmethod
    def open(cls, folder: str | Path, keep_alive: Any = None) -> Self:
        path = Path(folder) / RECORD
        if not path.is_file():
            raise InputError(f"{folder} holds no finished run: it has no {RECORD}.")
        try:
            run = json.loads(path.read_bytes())
            newer, _, _ = run["format"] > FORMAT, run["command"], run["outputs"]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged or is not plumbmap's.") from error
        if newer:
            raise InputError(
                f"{path} has format {run['format']}; this plumbmap reads up to {FORMAT}. Upgrade plumbmap."
            )
        return cls(Path(folder), run, keep_alive)

    @property
    def summary(self) -> dict[str, Any]:
        return self.run["summary"]

    @property
    def warnings(self) -> list[str]:
        return self.run["warnings"]


class RunFolder:
    """Collects a run's files, timings and warnings.

    Write results under `files` and anything a rerun could resume from under `work`. Both survive an interruption,
    and are reused only by a run with the same inputs and settings.
    """

    def __init__(self, command: str, out: str | Path | None, overwrite: bool) -> None:
        self._collecting = collecting()
        self.temporary = tempfile.TemporaryDirectory(prefix="plumbmap-") if out is None else None
        self.folder = Path(self.temporary.name if self.temporary else out)  # type: ignore[arg-type]
        self.command, self.overwrite = command, overwrite
        self.partial = self.folder / ".partial"
        self.files, self.work = self.partial / "files", self.partial / "work"
        self.warnings: list[str] = []
        self.timings: dict[str, float] = {}
        self.inputs: dict[str, Any] = {}
        self._read: list[Path] = []
        self._started = time.perf_counter()
        self._made = not self.folder.exists()
        self._guard = FileLock(self.partial / "lock", timeout=0)

    def __enter__(self) -> Self:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; the output must be a folder.")
        if (self.folder / RECORD).exists() and not self.overwrite:
            raise InputError(f"{self.folder} already holds results. Choose another folder, or pass --overwrite.")
        self.warnings = self._collecting.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._collecting.__exit__(None, None, None)
        ours = self._guard.is_locked
        self._guard.release()
        if ours and (kind is None or issubclass(kind, InputError)):
            shutil.rmtree(self.partial)
            if kind and self._made and not any(self.folder.iterdir()):
                self.folder.rmdir()

    def begin(self, inputs: Mapping[str, Any], settings: Settings, outputs: list[str]) -> None:
        """Start, or resume, once the inputs are known to be sound. ``outputs`` are the names that may be written."""
        files = {name: list(_files(source)) for name, source in inputs.items() if source is not None}
        self.inputs = {name: [str(path or "in memory") for path in paths] for name, paths in files.items()}
        self._read = [path for paths in files.values() for path in paths if path]
        self._replaced(outputs)
        try:
            self.partial.mkdir(parents=True, exist_ok=True)
            self._guard.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self.folder}.") from None
        except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}.") from error
        stamps = [(str(p), p.stat().st_size, p.stat().st_mtime_ns) for path in self._read for p in _with_sidecars(path)]
        in_memory = any(path is None for paths in files.values() for path in paths)
        key = [self.command, __version__, stamps, settings.model_dump(exclude={"workers", "scheduler", "batch"})]
        digest = os.urandom(16).hex() if in_memory else hashlib.sha256(repr(key).encode()).hexdigest()
        if (self.work / digest).exists():
            log.info("Resuming the unfinished run in %s.", self.folder)
        else:
            shutil.rmtree(self.work, ignore_errors=True)
            shutil.rmtree(self.files, ignore_errors=True)
        self.files.mkdir(exist_ok=True)
        self.work.mkdir(exist_ok=True)
        for stale in self.files.iterdir():
            if stale.is_file():
                stale.unlink()
        (self.work / digest).touch()

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timings[name] = self.timings.get(name, 0) + time.perf_counter() - start

    def record(self, settings: Settings, summary: Mapping[str, Any]) -> dict[str, Any]:
        versions = {"plumbmap": __version__, "python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
        return plain({
            "format": FORMAT,
            "command": self.command,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "inputs": self.inputs,
            "settings": settings.model_dump(mode="json"),
            "seed": getattr(settings, "seed", None),
            "versions": versions,
            "timings": self.timings | {"total": time.perf_counter() - self._started},
            "warnings": self.warnings,
            "summary": summary,
        })  # fmt: skip

    def finish(self, settings: Settings, summary: Mapping[str, Any]) -> tuple[Path, dict[str, Any], Any]:
        """Move the results into place, then write the record. Returns the arguments of a Result."""
        names = sorted(path.name for path in self.files.iterdir())
        run = self.record(settings, summary) | {"outputs": names}
        (self.partial / RECORD).write_text(json.dumps(run, indent=2) + "\n")
        replaced = self._replaced(names)
        (self.partial / "moving").write_text(json.dumps(names))
        (self.folder / RECORD).unlink(missing_ok=True)
        for path in replaced:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        for name in names:
            (self.files / name).replace(self.folder / name)
        (self.partial / RECORD).replace(self.folder / RECORD)
        return self.folder, run, self.temporary

    def _replaced(self, names: list[str]) -> list[Path]:
        """What finishing would remove: an earlier run's outputs and files in our way, but never an input."""
        stale = _outputs_of(self.folder)
        # SQLite's journals and GDAL's sidecars would be applied to the new file of the same name.
        beside = [self.folder / (name + end) for name in names for end in ("", "-wal", "-shm", ".aux.xml", ".ovr")]
        paths = [path for path in dict.fromkeys([*stale, *beside]) if path.exists()]
        moving = self.partial / "moving"
        ours = json.loads(moving.read_text() or "[]") if moving.exists() else []
        for path in paths:
            if any(source.is_relative_to(path.resolve()) for source in self._read):
                raise InputError(f"{path} is an input of this run and would be replaced. Choose another output folder.")
            if not self.overwrite and path.name not in ours:
                raise InputError(f"{path} already exists. Choose another folder, or pass --overwrite.")
            if path.is_dir() and not (path / RECORD).exists():
                raise InputError(f"{path} is a folder that plumbmap did not write. Choose another output folder.")
        return paths


def _outputs_of(folder: Path) -> list[Path]:
    if not (folder / RECORD).exists():
        return []
    # Scores of the old results would pass for scores of the new.
    listed = Result.open(folder).run["outputs"] + ["evaluation"] * (folder / "evaluation" / RECORD).exists()
    return [path for path in folder.iterdir() if path.name in listed]


def _files(source: Any) -> Iterator[Path | None]:
    """The files behind an input; None stands for data in memory."""
    if hasattr(source, "sources"):
        yield from dict.fromkeys(source.files)
        yield from (None for part in source.sources if not isinstance(part.data, str))
    elif isinstance(source, list):
        for part in source:
            yield from _files(part)
    else:
        yield split_layer(source)[0].resolve() if isinstance(source, str | Path) else None


def _with_sidecars(path: Path) -> list[Path]:
    """A shapefile, a geodatabase or an earlier result can change while its own name's entry does not."""
    if path.is_dir():
        return sorted(child for child in path.iterdir() if child.is_file())
    return sorted(path.parent.glob(f"{glob.escape(path.stem)}*")) if path.suffix in (".shp", ".gpkg") else [path]


def plain(value: Any) -> Any:
    """Strict JSON: no NumPy types, and null for what is not a number."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    return None if isinstance(value, float) and not math.isfinite(value) else value
