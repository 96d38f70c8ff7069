"""Running the installed command."""

from __future__ import annotations

import os
import queue
import re
import shutil
import subprocess
import threading
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback

SETTING = "PLUMBMAP_COMMAND"
HOW_TO_INSTALL = (
    "It runs apart from QGIS, and needs Python 3.14. In a terminal, in a checkout of plumbmap, run:\n"
    "    python3.14 -m venv .venv\n"
    "    .venv/bin/pip install -c constraints.txt .\n"
    "Then, under Settings > Options > Processing > Providers > plumbmap, choose .venv/bin/plumbmap. "
    "On Windows these programs are in .venv\\Scripts."
)
QGIS_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_LIB", "PROJ_DATA")
"""These lead to QGIS's own Python, GDAL and PROJ, which would break plumbmap's."""
PROGRESS = re.compile(r"(.+): (\d+)%")
POLL_SECONDS = 0.1
STOPPING_SECONDS = 15
"""An interrupted run gets this long to save its work."""


def program() -> str:
    """The path of the command."""
    chosen = ProcessingConfig.getSetting(SETTING)
    found = shutil.which(chosen or "plumbmap")
    if not found and not chosen:
        # A QGIS that is started from the desktop often lacks this folder on its PATH.
        found = shutil.which("plumbmap", path=str(Path.home() / ".local" / "bin"))
    if not found:
        where = f"at {chosen}" if chosen else "on the PATH"
        raise QgsProcessingException(f"The plumbmap command was not found {where}. {HOW_TO_INSTALL}")
    return found


def run(words: list[str], feedback: QgsProcessingFeedback) -> None:
    """Run the command until it ends or the user cancels. Its output goes to the log and the progress bar."""
    environment = {name: value for name, value in os.environ.items() if name not in QGIS_VARIABLES}
    feedback.pushCommandInfo(subprocess.list2cmdline(["plumbmap", *words]))
    try:
        process = subprocess.Popen(
            [program(), *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**environment, "PYTHONIOENCODING": "utf-8", "PLUMBMAP_PROGRESS": "1"},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(f"The plumbmap command cannot be started: {error}. {HOW_TO_INSTALL}") from error
    try:
        last_line = _follow(process, feedback)
    finally:
        _stop(process)
    if feedback.isCanceled():
        raise QgsProcessingException("Cancelled. Running it again with the same output folder resumes the work.")
    if process.returncode:
        raise QgsProcessingException(last_line.removeprefix("Error: ") or f"plumbmap ended with {process.returncode}.")


def _follow(process: subprocess.Popen, feedback: QgsProcessingFeedback) -> str:
    """Pass on the output, and return its last line. A thread reads it, so that a silent run can be cancelled too."""
    lines: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        for line in process.stdout or ():
            lines.put(line.rstrip())
        process.wait()
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    last_line = ""
    stage = ""
    while not feedback.isCanceled():
        try:
            line = lines.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        if line is None:
            break
        last_line = line or last_line
        if progress := PROGRESS.fullmatch(line):
            if progress[1] != stage:
                stage = progress[1]
                feedback.setProgressText(stage)
            feedback.setProgress(int(progress[2]))
        elif line.startswith("Warning: "):
            feedback.pushWarning(line)
        else:
            feedback.pushInfo(line)
    return last_line


def _stop(process: subprocess.Popen) -> None:
    process.terminate()
    try:
        process.wait(STOPPING_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
