"""What a run reads: its name for the record, the files behind it, and a stamp that changes when it does."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from plumbmap import vsi
from plumbmap.addresses import is_address, is_remote, split_part
from plumbmap.files import absolute, split_layer
from plumbmap.gdal import files_behind
from plumbmap.runs.arguments import parts_of
from plumbmap.settings.base import IN_MEMORY

SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
SELF_CONTAINED = (".csv", ".tsv", ".json", ".geojson", ".safetensors", ".zip")


@runtime_checkable
class Opened(Protocol):
    """An input that can speak for itself, as a scene can."""

    @property
    def files(self) -> list[Path]: ...

    @property
    def addresses(self) -> list[str]: ...

    def fingerprint(self) -> object | None: ...

    def decisions(self) -> list[str]: ...


@dataclass
class Input:
    """Everything that plays one role in a run, such as the image or the zones."""

    names: list[str] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    stamps: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: object) -> Input:
        """Describe a path, a scene, data in memory, or a list of those."""
        if isinstance(source, Input):
            return source
        described = cls()
        paths_seen = set()
        for part in parts_of(source):
            if isinstance(part, str | Path):
                if part not in paths_seen:
                    described._add_path(part)
                paths_seen.add(part)
            elif isinstance(part, Opened):
                described._add_opened(part)
            else:
                described.names.append(IN_MEMORY)
        described.names = list(dict.fromkeys(described.names))
        return described

    @property
    def digest(self) -> str | None:
        """Equal only while the data are unchanged. None for data in memory, which cannot say."""
        if IN_MEMORY in self.names:
            return None
        return hashlib.sha256(repr(self.stamps).encode()).hexdigest()

    def _add_path(self, source: str | Path) -> None:
        name = absolute(source)
        if is_address(source):
            target = split_part(source)[0]
            files = files_behind(Path(), target)
            self.stamps += [vsi.version(target)] if is_remote(target) or not files else []
        else:
            files = _files_of(split_layer(name)[0])
        self.names.append(name)
        self.files.update(path.resolve() for path in files)
        self.stamps.append(name)
        self.stamps += [f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}" for path in files]

    def _add_opened(self, opened: Opened) -> None:
        fingerprint = opened.fingerprint()
        files = opened.files
        self.names += [*map(str, files), *opened.addresses]
        if fingerprint is None:
            self.names.append(IN_MEMORY)
        self.files.update(path.resolve() for path in files)
        self.stamps.append(repr(fingerprint))
        self.decisions += opened.decisions()


def described(sources: Mapping[str, object]) -> dict[str, Input]:
    """The inputs by role, without the roles that nothing plays."""
    return {role: Input.of(source) for role, source in sources.items() if source is not None}


def _files_of(path: Path) -> list[Path]:
    """Data can change while the entry under their own name does not."""
    suffix = path.suffix.lower()
    if path.is_dir():
        # ArcGIS leaves lock files in a geodatabase that it only reads.
        files = [child for child in sorted(path.rglob("*")) if child.suffix != ".lock"]
    elif suffix == ".shp":
        files = [path, *(path.with_suffix(case(part)) for part in SHAPEFILE_PARTS for case in (str.lower, str.upper))]
    elif suffix == ".gpkg":
        # Edits wait in SQLite's log while QGIS has the file open. Merely opening it leaves the log empty.
        log = path.with_name(f"{path.name}-wal")
        files = [path, log] if log.exists() and log.stat().st_size else [path]
    elif suffix in SELF_CONTAINED or not path.exists():
        files = [path]
    else:
        files = files_behind(path)
    return [file for file in files if file.is_file()]
