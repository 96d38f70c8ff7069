"""``plumbmap.review``: apply an editor's decisions to a run."""

import shutil
from pathlib import Path
from typing import Unpack

import pandas as pd

from plumbmap.api.handover import Handover, open_run
from plumbmap.api.keywords import keywords
from plumbmap.api.options import ReviewOptions
from plumbmap.api.results import RefineResult
from plumbmap.editing import seams
from plumbmap.editing.corrected import FILE, Corrected
from plumbmap.editing.decisions import read_decisions
from plumbmap.editing.revision import reviewed
from plumbmap.io.vectors.delivery import Delivery
from plumbmap.notices import warn
from plumbmap.report.backdrop import Backdrop
from plumbmap.report.review import PAGE
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.result import Result
from plumbmap.settings import Saved
from plumbmap.settings.editing import ReviewSettings

MODEL = "model.safetensors"


@keywords(ReviewSettings)
def review(
    run: str | Path | Result,
    decisions: str | Path | pd.DataFrame,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[ReviewOptions],
) -> RefineResult:
    """Put rejected features back, keep edited ones as edited, and bend their neighbours to keep every junction.

    Args:
        run: A run of `refine` or `review`, or its folder. It is left as it is.
        decisions: A table with ``feature`` (the row, from 1) and ``decision`` (``accept`` or ``reject``), as the
            report saves it; or an edited copy of ``refined.gpkg`` with a field ``decision``. A path or a frame.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, or saved settings. Keywords override it.

    Returns:
        A run like that of `refine`, whose layer ``refined`` also has the field ``decision``.

    Raises:
        InputError: An input or an option is wrong, or the decisions are about another run.

    Example:
        >>> import pandas as pd
        >>> streams = plumbmap.synthetic.streams(128)
        >>> image = streams.image.save("streams.tif")
        >>> run = plumbmap.refine(image, streams.labels, width=4, max_shift=10, rounds=1, steps=2)
        >>> result = plumbmap.review(run, pd.DataFrame({"feature": [1], "decision": ["reject"]}))
        >>> result.refined.geometry[0] == streams.labels.geometry[0]
        True
    """
    chosen = ReviewSettings.resolve(settings, options)
    source = open_run(run)
    with RunFolder("review", out, overwrite) as folder:
        corrected = Corrected.open(source.folder, source.run)
        decided = read_decisions(decisions, corrected)
        labels = _labels(source)
        handover = Handover(Delivery.of(chosen.format, labels, None, corrected.refined))
        joined = source.run["inputs"].get("join")
        neighbours = _neighbours(joined or [])
        inputs = {"run": source.folder / FILE, "decisions": decisions, "labels": labels, "join": joined}
        folder.begin(inputs, chosen, [MODEL, *handover.outputs])
        for earlier in source.warnings:
            warn(earlier)
        if (source.folder / MODEL).exists():
            shutil.copyfile(source.folder / MODEL, folder.files / MODEL)
        result = reviewed(corrected, decided)
        if neighbours:
            result = seams.joined(result, neighbours)
        backdrop = Backdrop.of_page(source.folder / PAGE) or Backdrop.of_record(source.run, result)
        return RefineResult(*folder.finish(chosen, handover.write(folder, chosen, result, backdrop)))


def _neighbours(files: list[str]) -> list[Corrected]:
    """The sheets that the run was joined to, as far as they are still there."""
    if gone := [file for file in files if not Path(file).is_file()]:
        warn("The neighbouring sheet %s is gone, so its seam is not checked.", Path(gone[0]).parent.name)
    runs = [open_run(file) for file in files if file not in gone]
    return [Corrected.open(run.folder, run.run) for run in runs]


def _labels(source: Result) -> str | None:
    """The file that the run's labels came from, with its layer."""
    labels = source.run["inputs"].get("labels", [None])[0]
    layer = source.run["settings"].get("layer")
    return f"{labels}::{layer}" if labels and layer and "::" not in labels else labels
