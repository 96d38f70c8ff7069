"""``plumbmap.evaluate``: score a prediction or a refinement against a reference."""

from __future__ import annotations

import math
from functools import reduce
from operator import add
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np
import shapely

from plumbmap.api.results import Prediction, RefineResult
from plumbmap.codes import EXCLUDED, LIKELY, NODATA, NORMAL, SURE
from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.inference.blocks import side_by_side
from plumbmap.io.tables import is_table, read_table
from plumbmap.io.tile_store import TileStore
from plumbmap.io.vectors import crs_of, label_of, read_vectors
from plumbmap.metrics import pixels, position
from plumbmap.report import palette
from plumbmap.report.evaluation import write_evaluation_report
from plumbmap.runs.folder import Result, RunFolder
from plumbmap.scenes.images import open_source
from plumbmap.scenes.masks import UNKNOWN, MaskLabels
from plumbmap.scenes.scene import Scene
from plumbmap.settings import EvaluateSettings
from plumbmap.training.labels import Labels, complete_area, open_labels


def evaluate(
    result: str | Path | Result,
    reference: Any,
    out: str | Path | EllipsisType | None = ...,
    *,
    overwrite: bool = False,
    settings: Any = None,
    **options: Any,
) -> Result:
    """Score the folder of `predict`, `flood` or `refine`. The scores are the result's ``summary``.

    ``reference`` is a mask or vectors, or a table with labels if the folder came from a table. The report goes to the
    folder ``evaluation`` inside the result unless ``out`` says otherwise. ``options`` are those of `EvaluateSettings`.
    """
    chosen = EvaluateSettings.resolve(settings, options)
    scored = result if isinstance(result, Result) else Result.open(result)
    if scored.run["command"] not in ("refine", "predict", "flood"):
        raise InputError(
            f"{scored.folder} comes from {scored.run['command']}; only predict, flood and refine are scored."
        )
    with RunFolder(
        "evaluate", scored.folder / "evaluation" if isinstance(out, EllipsisType) else out, overwrite
    ) as run:
        run.begin({"result": scored.folder / "run.json", "reference": reference}, chosen, ["report.html", "cases.tif"])
        cases: list[tuple[str, np.ndarray]] = []
        if scored.run["command"] == "refine":
            summary = score_lines(RefineResult.open(scored.folder), reference, chosen)
        else:
            summary = _score_maps(Prediction.open(scored.folder), reference, chosen, run, cases)
        write_evaluation_report(run.files / "report.html", run.record(chosen, summary), cases)
        return Result(*run.finish(chosen, summary))


def score_lines(result: RefineResult, reference: Any, settings: EvaluateSettings) -> dict[str, Any]:
    truth, frames = read_vectors(reference, settings.layer), [result.layer("original"), result.refined, result.band]
    if (crs_of(truth) is None) != (crs_of(result.refined) is None):
        raise InputError(f"Only one of {label_of(reference)} and the refined labels has a CRS.")
    before, after, band, true = position.in_metres([*frames, truth])
    if not (shapely.length(true) > 0).any():
        raise InputError(f"{label_of(reference)} holds no line or polygon.")
    chosen = result.summary["chosen"]
    alike = len(true) == len(after) and np.nanmedian(shapely.distance(true, after)) < 2 * chosen["max_shift"]
    if settings.match == "rows" and len(true) != len(after):
        raise InputError(
            f"--match rows needs as many features in the reference ({len(true)}) as were refined ({len(after)})."
        )
    by_row, step = settings.match == "rows" or (settings.match == "auto" and alike), chosen["max_shift"] / 12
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


def _score_maps(
    result: Prediction, reference: Any, settings: EvaluateSettings, run: RunFolder, cases: list[tuple[str, np.ndarray]]
) -> dict[str, Any]:
    if is_table(reference) != bool(result.parts):
        raise InputError("Results for a table are scored against a table with labels, and a scene against its labels.")
    if not result.parts:
        counts = _count(result, reference, settings, run, "cases", cases)
        summary = counts.scores(result.summary["classes"])
    else:
        rows = read_table(reference, labelled=True)
        if lacking := [row.stem for row in rows if row.stem not in result.parts]:
            raise InputError(f"{result.folder} has no result for {lacking[0]} ({len(lacking)} such images).")
        each = [_count(result.parts[row.stem], row.labels, settings, run, f"{row.stem}_cases", cases) for row in rows]
        classes, clean = result.parts[rows[0].stem].summary["classes"], [c for c, row in zip(each, rows) if row.clean]
        summary = reduce(add, each).scores(classes)
        if 0 < len(clean) < len(each):
            summary["clean"] = reduce(add, clean).scores(classes)
    if not summary["pixels"]:
        raise InputError("The reference and the result have no labelled, predicted pixel in common.")
    return summary


def _count(
    result: Prediction, reference: Any, settings: EvaluateSettings, run: RunFolder, name: str,
    pictures: list[tuple[str, np.ndarray]],
) -> pixels.Counts:  # fmt: skip
    """Also writes the map of the four cases."""
    classes, certainty = result.summary["classes"], settings.certainty_from
    if f"{certainty}.tif" not in result.run["outputs"]:
        raise InputError(f"{result.folder} has no {certainty} layer. Predict with --layers {certainty}.")
    wanted = ["extent", "probability", certainty, *["classes"] * (len(classes) > 1)]
    sources = {layer: open_source(result.folder / f"{layer}.tif") for layer in wanted}
    grid, size = sources["extent"].grid, len(classes) + 1
    scene = Scene((sources["extent"],), sources["extent"].names, grid)
    labels = open_labels(reference, scene, settings, settings.ignore, "all", alone=name == "cases")
    within, threshold = complete_area(settings.within or "all", scene), round(100 * settings.threshold, 6)
    store = TileStore(run.work / name, grid, {"cases": 1}, 1024 // settings.patch * settings.patch)
    store.missing()
    said = np.digitize(np.arange(101) / 100, list(result.summary["thresholds"].values())).astype(np.uint8)

    def tile(window: Window) -> tuple[pixels.Counts, np.ndarray | None]:
        """Its counts, and a picture if it has any class or error."""
        read = {layer: np.fmin(s.read(grid.part(window)), NODATA).astype(np.uint8) for layer, s in sources.items()}
        extent, sure = read["extent"][0], read[certainty][0]
        percent = np.minimum(read["probability"].sum(0, dtype=np.int16), 100)
        truth = _class_numbers(labels, labels.read(window), classes, settings)
        known = (truth != UNKNOWN) & (extent < EXCLUDED) & within.read(window)
        extent[extent == NORMAL] = said[percent[extent == NORMAL]]  # hidden, but the model said something there too
        best = read["classes"][0] if "classes" in read else (extent >= LIKELY).view(np.uint8)
        right, true = best == truth, truth[known]
        case = np.where(known, np.uint8(2) * ~right + (sure < threshold), np.uint8(NODATA))
        store.write(window, {"cases": case[None]})
        counts = pixels.Counts(
            pixels.count((size, size), true, best[known]),
            pixels.count((2, 101), true > 0, percent[known]),
            pixels.count((2, 101), right[known], sure[known]),
            pixels.count((2, SURE + 1), true > 0, extent[known]),
            pixels.count((size, 4), true, case[known]),
            pixels.patch_cases(right, sure, known, settings.patch, settings.patch_accuracy, threshold),
        )
        step, shown = math.ceil(max(window.shape) / 300), len(pictures) < 8 and (true.any() or not right[known].all())
        return counts, case[::step, ::step].copy() if shown else None

    total = None
    with side_by_side(4) as pool:
        for window, (counts, picture) in zip(store.windows, pool.map(tile, store.windows)):
            total = counts + total if total else counts
            if picture is not None and len(pictures) < 8:
                pictures.append((f"{name}, from row {window.row}, column {window.col}", picture))
    store.publish("cases", run.files / f"{name}.tif", ["cases"], palette.colour_table(palette.CASES))
    return total  # type: ignore[return-value]


def _class_numbers(labels: Labels, codes: np.ndarray, classes: list[str], settings: EvaluateSettings) -> np.ndarray:
    if isinstance(labels, MaskLabels) and "ignore" not in settings.model_fields_set and labels.is_black_and_white:
        raise InputError(
            f"{labels.source.label} holds only 0 and 255. "
            "Pass --ignore 255 if 255 means unknown, or --ignore '' if it is the class."
        )
    if len(classes) == 1:
        return np.minimum(codes, 1)
    numbers = codes.copy()
    for code in np.unique(codes[codes > 0]).tolist():
        if labels.name(code) not in classes:
            raise InputError(
                f"The reference has the class {labels.name(code)}; the model has {', '.join(classes)}. "
                "Check --class-field."
            )
        numbers[codes == code] = classes.index(labels.name(code)) + 1
    return numbers
