"""Whether the work of an unfinished run serves this one, and the warnings that went with that work."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plumbmap import __version__
from plumbmap.files import write_whole
from plumbmap.runs.inputs import Input
from plumbmap.settings import Settings

SAME_RESULT = {"workers", "scheduler", "batch"}
"""Settings that say only where the work is done. A resumed run may change them."""


@dataclass(frozen=True)
class ResumeKey:
    """All that decides a run's result."""

    program: str
    settings: dict[str, object]
    inputs: dict[str, str | None]
    """Each role's digest; None for data in memory."""

    @classmethod
    def of(cls, command: str, settings: Settings, inputs: Mapping[str, Input]) -> ResumeKey:
        """The key of a run. Settings that name files count as inputs, however their paths are spelt."""
        values = settings.model_dump(mode="json", exclude=SAME_RESULT | set(settings.polygons()))
        return cls(f"{command} {__version__}", values, {role: each.digest for role, each in inputs.items()})

    @classmethod
    def read(cls, path: Path) -> ResumeKey | None:
        """None if there is no key that this version can read."""
        try:
            return cls(**json.loads(path.read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return None

    def write(self, path: Path) -> None:
        """Save the key for a later run to compare with."""
        write_whole(path, json.dumps(vars(self)).encode())

    def difference_from(self, earlier: ResumeKey | None) -> str | None:
        """Why the earlier run's work cannot be used, or None if it can."""
        if earlier is None or earlier.program != self.program:
            return "it came from another command or version"
        if roles := [role for role, digest in self.inputs.items() if digest is None]:
            return f"data in memory cannot be checked for changes ({_listed(roles)})"
        if roles := _differing(earlier.inputs, self.inputs):
            return f"an input has changed ({_listed(roles)})"
        if names := _differing(earlier.settings, self.settings):
            return f"a setting has changed ({_listed(names)})"
        return None


def _differing(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return [name for name in {**before, **now} if before.get(name, ...) != now.get(name, ...)]


def _listed(names: list[str]) -> str:
    return ", ".join(name.replace("_", " ") for name in names)


@dataclass(frozen=True)
class WarningJournal:
    """Warnings on disk beside the work that gave them, since a resumed run does not do that work again."""

    path: Path

    def append(self, text: str) -> None:
        """Keep one warning. A line break comes first, to end a line that a kill cut short."""
        with self.path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(text))

    def read(self) -> list[str]:
        """The warnings that were written whole."""
        if not self.path.exists():
            return []
        texts = []
        for line in self.path.read_bytes().splitlines():
            with suppress(ValueError):
                texts.append(json.loads(line))
        return texts
