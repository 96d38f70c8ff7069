"""``plumbmap.evaluate``: score a prediction or a refinement against a reference."""

from functools import reduce
from operator import add
from pathlib import Path
from types import EllipsisType
from typing import Any, Unpack

import numpy as np
import shapely

from plumbmap.api.arguments import Labels
from plumbmap.api.keywords import keywords
from plumbmap.api.options import EvaluateOptions
from plumbmap.api.results import Prediction, RefineResult
from plumbmap.errors import InputError
from plumbmap.io.tables import is_table, read_table
from plumbmap.io.vectors import crs_of, label_of, read_vectors
from plumbmap.metrics import pixels, position
from plumbmap.products.scoring import Scorer
from plumbmap.report import palette
from plumbmap.report.evaluation import write_evaluation_report
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.result import Result
from plumbmap.runs.summaries import EvaluateSummary
from plumbmap.settings import EvaluateSettings, Saved

POINTS_PER_MAX_SHIFT = 12
"""Distances are measured at this many points in a length of line equal to the run's largest shift."""

Pictures = list[tuple[str, np.ndarray]]


@keywords(EvaluateSettings)
def evaluate(
    result: str | Path | Result,
    reference: Labels,
    out: str | Path | EllipsisType | None = ...,
    *,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[EvaluateOptions],
) -> Result[EvaluateSummary]:
    """Score a run of `predict`, `flood`, `refine` or `review` against a reference.

    Args:
        result: The run, or its folder.
        reference: A mask or vectors; or a table with labels, if the run was of a table.
        out: The output folder; by default ``evaluation`` inside the run's. With None the files are temporary.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, or saved settings. Keywords override it.

    Returns:
        The folder, with a report, and the scores in an `EvaluateSummary`.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        >>> radar, water = plumbmap.synthetic.flood(64)
        >>> result = plumbmap.predict(radar.save("radar.tif"), "starter")
        >>> plumbmap.evaluate(result, water.save("water.tif")).summary["pixels"]
        4096
    """
    chosen = EvaluateSettings.resolve(settings, options)
    scored = result if isinstance(result, Result) else Result.open(result)
    command = "refine" if scored.run["command"] == "review" else scored.run["command"]
    if command not in ("refine", "predict", "flood"):
        raise InputError(f"{scored.folder} comes from {command}; only predict, flood, refine and review are scored.")
    if command != "refine" and is_table(reference) != bool(scored.summary.get("parts")):
        raise InputError("Results for a table are scored against a table with labels, and a scene against its labels.")
    folder = scored.folder / "evaluation" if isinstance(out, EllipsisType) else out
    with RunFolder("evaluate", folder, overwrite) as run:
        inputs = {"result": scored.folder / "run.json", "reference": reference}
        pictures: Pictures = []
        if command == "refine":
            run.begin(inputs, chosen, ["report.html"])
            summary = score_lines(RefineResult.open(scored.folder), reference, chosen)
        else:
            score = _score_table if is_table(reference) else _score_scene
            summary, pictures = score(Prediction.open(scored.folder), inputs, chosen, run)
            if not summary["pixels"]:
                raise InputError("The reference and the result have no labelled, predicted pixel in common.")
        write_evaluation_report(run.files / "report.html", run.record(chosen, summary), pictures)
        return Result(*run.finish(chosen, summary))


def score_lines(result: RefineResult, reference: Any, settings: EvaluateSettings) -> dict[str, Any]:
    """How far the labels lay from the reference, before and after."""
    truth = read_vectors(reference, settings.layer)
    if (crs_of(truth) is None) != (crs_of(result.refined) is None):
        raise InputError(f"Only one of {label_of(reference)} and the refined labels has a CRS.")
    before, after, band, true = position.in_metres([result.layer("original"), result.refined, result.band, truth])
    if not (shapely.length(true) > 0).any():
        raise InputError(f"{label_of(reference)} holds no line or polygon.")
    chosen = result.summary["chosen"]
    by_row = _matched_by_row(after, true, settings.match, chosen["max_shift"])
    step = chosen["max_shift"] / POINTS_PER_MAX_SHIFT
    width = settings.width or chosen["width"]
    return {
        "match": "rows" if by_row else "nearest",
        "error_before": position.distances(before, true, step, by_row)[0].mean(),
        **position.scores(after, band, true, step, by_row),
        "iou_before": position.line_iou(before, true, width),
        "iou": position.line_iou(after, true, width),
        **result.summary["network"]["changes"],
        "invalid": result.summary["network"]["after"]["invalid"],
    }


def _matched_by_row(refined: np.ndarray, true: np.ndarray, match: str, max_shift: float) -> bool:
    if len(true) != len(refined):
        if match == "rows":
            raise InputError(
                f"--match rows needs as many features in the reference ({len(true)}) as were refined ({len(refined)})."
            )
        return False
    if match == "auto":
        return bool(np.nanmedian(shapely.distance(true, refined)) < 2 * max_shift)
    return match == "rows"


def _score_scene(
    result: Prediction, inputs: dict[str, Any], settings: EvaluateSettings, run: RunFolder
) -> tuple[dict[str, Any], Pictures]:
    run.begin(inputs, settings, ["report.html", "cases.tif"])
    scorer = Scorer(result.summary["classes"], settings, alone=True)
    counts = _count(scorer, result, inputs["reference"], run, "cases")
    return counts.scores(scorer.classes), scorer.pictures


def _score_table(
    result: Prediction, inputs: dict[str, Any], settings: EvaluateSettings, run: RunFolder
) -> tuple[dict[str, Any], Pictures]:
    rows = read_table(inputs["reference"], labelled=True)
    if lacking := [row.stem for row in rows if row.stem not in result.parts]:
        raise InputError(f"{result.folder} has no result for {lacking[0]} ({len(lacking)} such images).")
    outputs = ["report.html", *(f"{row.stem}_cases.tif" for row in rows)]
    run.begin(inputs | {"labels": [row.labels for row in rows]}, settings, outputs)
    scorer = Scorer(result.parts[rows[0].stem].summary["classes"], settings, alone=False)
    each = [_count(scorer, result.parts[row.stem], row.labels, run, f"{row.stem}_cases") for row in rows]
    summary = reduce(add, each).scores(scorer.classes)
    clean = [counts for counts, row in zip(each, rows) if row.clean]
    if 0 < len(clean) < len(each):
        summary["clean"] = reduce(add, clean).scores(scorer.classes)
    return summary, scorer.pictures


def _count(scorer: Scorer, result: Prediction, reference: object, run: RunFolder, name: str) -> pixels.Counts:
    """Also writes the map of the four cases."""
    counts, cases = scorer.count(result, reference, run.work / name)
    cases.publish("cases", run.files / f"{name}.tif", ["cases"], palette.colour_table(palette.CASES))
    return counts
