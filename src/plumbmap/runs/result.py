"""A finished run, as the public functions return it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from plumbmap.runs.record import Record, read_record


@dataclass(frozen=True, eq=False, repr=False)
class Result[Summary]:
    """A finished run. If no output folder was given, its files last as long as this object.

    Attributes:
        folder: Where the files are.
        run: The content of ``run.json``.
    """

    folder: Path
    run: Record[Summary]
    keep_alive: object = None

    @classmethod
    def open(cls, folder: str | Path, keep_alive: object = None) -> Self:
        """Open the output folder of an earlier run.

        Args:
            folder: A folder that holds a ``run.json``.
            keep_alive: The temporary directory that holds the folder, if one does.
        """
        return cls(Path(folder), read_record(Path(folder)), keep_alive)

    @property
    def summary(self) -> Summary:
        """The run's figures, as a dictionary."""
        return self.run["summary"]

    @property
    def warnings(self) -> list[str]:
        """Every warning of the run, whatever the state of logging."""
        return self.run["warnings"]

    @property
    def decisions(self) -> list[str]:
        """What was made of the inputs, and on what evidence."""
        return self.run.get("decisions", [])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(folder={self.folder!r}, warnings={self.warnings!r})"
