"""Moving finished files into the output folder. Only files that a run wrote are ever removed or replaced."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plumbmap.errors import InputError
from plumbmap.files import write_whole
from plumbmap.runs.record import RECORD, read_record

EVALUATION = "evaluation"
"""Where `evaluate` writes by default. Scores of old results would pass for scores of the new, so they go too."""
GEODATABASE = ".gdb"
"""A folder that is one output."""
SHAPEFILE_INDEXES = (".qix", ".sbn", ".sbx")
SIDECARS = ("-wal", "-shm", ".aux.xml", ".ovr")
"""SQLite and GDAL would apply these to the new file of the same name, and so show old data or damage the new."""


@dataclass(frozen=True)
class Publisher:
    """Replaces the results in ``folder``.

    Attributes:
        folder: The output folder.
        journal: Lists the files being moved or removed, so that they are known for a run's even after a kill.
        overwrite: Whether an earlier run's files may go.
        inputs: The resolved files that this run reads.
    """

    folder: Path
    journal: Path
    overwrite: bool
    inputs: Collection[Path]

    def to_remove(self, names: Iterable[str | Path]) -> set[Path]:
        """The files that must go before ``names`` can be written. Refuses if one is an input or is the user's."""
        targets = {self.folder / name for name in names}
        inner_folders = {target.parent for target in targets} - {self.folder}
        unlinked = [folder for folder in inner_folders if not folder.is_symlink()]
        earlier = {path for folder in (self.folder, *unlinked) for path in _written_in(folder)}
        interrupted = self._interrupted()
        ours = earlier | interrupted
        in_the_way = {path for path in targets if os.path.lexists(path)}
        in_the_way |= {path for path in inner_folders if os.path.lexists(path) and not path.is_dir()}
        sidecars = {sidecar for path in targets for sidecar in _sidecars(path)}

        for path in sorted(ours | in_the_way | sidecars):
            if path.resolve() in self.inputs:
                raise InputError(f"{path} is an input of this run and would be replaced. Choose another output folder.")
        if foreign := in_the_way - ours:
            raise InputError(f"{min(foreign)} exists, and no run wrote it. Move it, or choose another output folder.")
        if not self.overwrite and (existing := (earlier | sidecars) - interrupted):
            raise InputError(f"{min(existing)} already exists. Choose another folder, or pass --overwrite.")
        return ours | sidecars

    def publish(self, staged: Path) -> None:
        """Move everything under ``staged`` into place. A record goes first and comes last in its folder."""
        names = [path.relative_to(staged) for path in staged.rglob("*") if not path.is_dir()]
        old = self.to_remove(names)
        touched = [*names, *(path.relative_to(self.folder) for path in old)]
        write_whole(self.journal, json.dumps([name.as_posix() for name in touched]).encode())
        for path in sorted(old, key=_outer_records_first):
            path.unlink(missing_ok=True)
        for folder in sorted({path.parent for path in old} - {self.folder}, reverse=True):
            with suppress(OSError):  # it still holds the user's files
                folder.rmdir()
        for name in sorted(names, key=_outer_records_first, reverse=True):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staged / name, self.folder / name)
        self.journal.unlink()

    def _interrupted(self) -> set[Path]:
        if not self.journal.exists():
            return set()
        names = [Path(name) for name in json.loads(self.journal.read_bytes() or b"[]")]
        inside = [self.folder / name for name in names if not name.is_absolute() and ".." not in name.parts]
        return {path for path in inside if path.is_file()}


def _written_in(folder: Path) -> Iterator[Path]:
    """The files of the finished run in ``folder``, and of the runs that are its parts."""
    if not (folder / RECORD).is_file():
        return
    yield folder / RECORD
    listed = set(map(str, read_record(folder)["outputs"]))
    for path in folder.iterdir():
        if path.name in listed and not path.is_dir():
            yield path
        elif path.name in listed and path.suffix == GEODATABASE and not path.is_symlink():
            yield from path.iterdir()
        elif not path.is_symlink() and (path.name in listed or _is_evaluation(path)):
            yield from _written_in(path)


def _is_evaluation(path: Path) -> bool:
    return path.name == EVALUATION and (path / RECORD).is_file() and read_record(path)["command"] == "evaluate"


def _sidecars(path: Path) -> list[Path]:
    if path.suffix == ".shp":
        beside = [path.with_suffix(suffix) for suffix in SHAPEFILE_INDEXES]
    elif path.suffix in (".tif", ".gpkg"):
        beside = [path.with_name(path.name + ending) for ending in SIDECARS]
    else:
        return []
    return [sidecar for sidecar in beside if sidecar.is_file()]


def _outer_records_first(path: Path) -> tuple[bool, int]:
    return path.name != RECORD, len(path.parts)
