"""The output folder. Results are built in ``.partial`` and moved into place only when all are done."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, Self

from plumbmap.addresses import is_address
from plumbmap.errors import InputError, memory_advice
from plumbmap.files import absolute
from plumbmap.notices import collecting, warn
from plumbmap.progress import log
from plumbmap.runs import lock
from plumbmap.runs.arguments import as_argument
from plumbmap.runs.inputs import Input, described
from plumbmap.runs.parts import Parts
from plumbmap.runs.publishing import Publisher
from plumbmap.runs.record import FORMAT, RECORD, Record, plain, versions
from plumbmap.runs.resume import ResumeKey, WarningJournal
from plumbmap.runs.timings import Timings
from plumbmap.settings import Settings

PARTIAL = ".partial"
NEVER_RESUMED = ("evaluate", "review", "apply")
"""Commands that make no use of earlier work, and so leave none behind."""
MOST_DECISIONS = 60
"""Sentences in a record. A table of chips gives a few for every chip, and the first show the pattern."""


class RunFolder:
    """One run, from its inputs to its record. Use it as a context: `begin`, do the work, `finish`.

    Write results under `files`, and under `work` anything that a rerun could resume from. Both survive any failure,
    and are reused only by a run with the same inputs and settings.
    """

    def __init__(self, command: str, out: str | Path | None, overwrite: bool) -> None:
        self.command = command
        self.overwrite = overwrite
        self._temporary = None
        if out is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="plumbmap-")
            out = self._temporary.name
        self.folder = Path(out)
        self.partial = self.folder / PARTIAL
        self.files = self.partial / "files"
        self.work = self.partial / "work"
        self._moving = self.partial / "moving"
        self._key = self.partial / "key"
        self._journal = WarningJournal(self.partial / "warnings")
        self._folder_is_new = not self.folder.exists()
        self._timings = Timings()
        self._inputs: dict[str, Input] = {}
        self.arguments: dict[str, Any] = {}
        """For the record: what a later run needs of an option, where that is not the one file of its input."""
        self._own_decisions: list[str] = []
        self._locked = False
        self._finished = False
        self._held = ExitStack()

    def __enter__(self) -> Self:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; the output must be a folder.")
        if (self.folder / RECORD).exists() and not self.overwrite:
            raise InputError(f"{self.folder} already holds results. Choose another folder, or pass --overwrite.")
        self.warnings = self._held.enter_context(collecting())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._held:
            if error and (advice := memory_advice(error, self.command)):
                error.add_note(advice)
            if not self._locked:
                return
            if not self._finished and self._has_work():
                if not self._temporary:
                    log.info("The work so far is kept in %s. The same command resumes from it.", self.partial)
                return
            self._discard_work()
        # Windows cannot delete the lock file while it is held.
        shutil.rmtree(self.partial, ignore_errors=True)
        if self._folder_is_new and not any(self.folder.iterdir()):
            self.folder.rmdir()

    def begin(self, inputs: Mapping[str, object], settings: Settings, outputs: Iterable[str]) -> None:
        """Start, or resume, once the inputs are known to be sound. ``outputs`` are the files that may be written."""
        self._inputs = described({**inputs, **settings.polygons()})
        self._note_tokens(inputs)
        self._start(ResumeKey.of(self.command, settings, self._inputs), outputs)
        for text in self._journal.read():
            warn(text)
        self._held.enter_context(collecting(self._journal.append))

    def begin_table(
        self, table: str | Path, images: Mapping[str, Input], shared: Mapping[str, object], settings: Settings
    ) -> Parts:
        """Like `begin`, for a run with a folder for each of ``images``. Only ``shared`` inputs can void all of it."""
        if reserved := images.keys() & {".", "..", PARTIAL, RECORD}:
            raise InputError(f"No folder of results can be named {reserved.pop()}. Rename that image.")
        shared_inputs = described(shared)
        every_image = Input(
            names=[name for image in images.values() for name in image.names],
            files={path for image in images.values() for path in image.files},
        )
        self._inputs = {"table": Input.of(table), "image": every_image, **shared_inputs}
        key = ResumeKey.of(f"{self.command} of a table", settings, shared_inputs)
        self._start(key, [f"{name}/{RECORD}" for name in images])
        parts = Parts(self.files, self.work / "images")
        parts.keep_only(images)
        return parts

    def timed(self, stage: str) -> AbstractContextManager[None]:
        """Record how long the block takes."""
        return self._timings.stage(stage)

    def record(self, settings: Settings, summary: Mapping[str, Any]) -> Record[Any]:
        """The record as it stands, for the reports."""
        paths = {name: absolute(source) for name, source in settings.polygons().items() if isinstance(source, str)}
        record: Record[Any] = {
            "format": FORMAT,
            "command": self.command,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "inputs": {role: each.names for role, each in self._inputs.items()},
            "arguments": self.arguments,
            "settings": settings.model_dump(mode="json") | paths,
            "seed": getattr(settings, "seed", None),
            "versions": versions(),
            "timings": self._timings.seconds(),
            "warnings": self.warnings,
            "decisions": self._decisions(),
            "summary": summary,
            "outputs": sorted(path.name for path in self.files.iterdir()),
        }
        return plain(record)

    def finish(self, settings: Settings, summary: Mapping[str, Any]) -> tuple[Path, Record[Any], object]:
        """Move the results into place, the record last. Returns the arguments of a Result."""
        record = self.record(settings, summary)
        (self.files / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="ascii")
        self._publisher().publish(self.files)
        self._finished = True
        return self.folder, record, self._temporary

    def _note_tokens(self, inputs: Mapping[str, object]) -> None:
        addresses = {role: as_argument(source) for role, source in inputs.items() if is_address(source)}
        self.arguments = addresses | self.arguments

    def _start(self, key: ResumeKey, outputs: Iterable[str]) -> None:
        self._publisher().to_remove(outputs)
        self._held.callback(lock.acquire(self.partial).release)
        self._locked = True
        difference = key.difference_from(ResumeKey.read(self._key))
        if not self._has_work():
            self._discard_work()
        elif difference:
            self._own_decisions.append(f"Starting afresh, as the unfinished run cannot be resumed: {difference}.")
            log.warning("%s", self._own_decisions[-1])
            self._discard_work()
        else:
            log.info("Resuming the unfinished run in %s.", self.folder)
        self.files.mkdir(exist_ok=True)
        self.work.mkdir(exist_ok=True)
        for perhaps_cut_short in self.files.iterdir():
            if perhaps_cut_short.is_file():
                perhaps_cut_short.unlink()
        key.write(self._key)

    def _publisher(self) -> Publisher:
        files = {path for each in self._inputs.values() for path in each.files}
        return Publisher(self.folder, self._moving, self.overwrite, files)

    def _has_work(self) -> bool:
        if self._moving.exists():
            return True
        kept = chain(self.work.rglob("*"), self.files.glob("*/**/*"))
        return self.command not in NEVER_RESUMED and any(path.is_file() for path in kept)

    def _discard_work(self) -> None:
        # The key goes first, so that a kill in between cannot leave part of the work under a valid key.
        self._key.unlink(missing_ok=True)
        self._journal.path.unlink(missing_ok=True)
        for folder in (self.work, self.files):
            if folder.exists():
                shutil.rmtree(folder)

    def _decisions(self) -> list[str]:
        about_inputs = [text for each in self._inputs.values() for text in each.decisions]
        sentences = list(dict.fromkeys(self._own_decisions + about_inputs))
        if len(sentences) <= MOST_DECISIONS:
            return sentences
        left_out = len(sentences) - MOST_DECISIONS
        return [*sentences[:MOST_DECISIONS], f"{left_out} more are not listed; inspect shows those of any one image."]
