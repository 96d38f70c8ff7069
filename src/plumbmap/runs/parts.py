"""A run over a table: one folder for each row, kept when other rows fail, change or go."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from plumbmap.notices import warn
from plumbmap.progress import log
from plumbmap.runs.inputs import Input
from plumbmap.runs.record import RECORD, read_record


@dataclass(frozen=True)
class Parts:
    """The rows' results under ``files``, and under ``stamps`` the digest of the image that each was made from."""

    files: Path
    stamps: Path

    def keep_only(self, names: Collection[str]) -> None:
        """Drop the work on rows that have left the table."""
        self.stamps.mkdir(exist_ok=True)
        for folder in self.files.iterdir():
            if folder.name not in names:
                shutil.rmtree(folder)

    def reuse(self, name: str, image: Input) -> bool:
        """Whether the row is finished and its image unchanged. If so, its warnings are given again."""
        folder = self.files / name
        stamp = self.stamps / name
        if not stamp.exists() or not (folder / RECORD).exists():
            return False
        if stamp.read_text(encoding="utf-8") != image.digest:
            log.info("%s has changed, so it is mapped afresh.", name)
            stamp.unlink()
            return False
        record = read_record(folder)
        # A kill while the results were being moved into place can have taken some of them.
        if not all((folder / output).exists() for output in record["outputs"]):
            return False
        for text in record["warnings"]:
            warn(text)
        return True

    def mark_finished(self, name: str, image: Input) -> None:
        """Note the image that the row's results were made from. Its warnings may have been given in another process."""
        (self.stamps / name).write_text(image.digest or "", encoding="utf-8")
        for text in read_record(self.files / name)["warnings"]:
            warn(text)
