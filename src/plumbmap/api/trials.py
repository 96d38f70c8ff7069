"""The runs that `compare` makes, and the scores of one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_origin

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.api.arguments import Image
from plumbmap.api.evaluate import evaluate
from plumbmap.api.predict import predict
from plumbmap.api.refine import refine
from plumbmap.api.results import RefineResult, TrainResult
from plumbmap.api.train import train
from plumbmap.errors import InputError
from plumbmap.io.placement import parts_in_pixels, require_overlap
from plumbmap.io.vectors import label_of, read_vectors, write_layer
from plumbmap.metrics import position
from plumbmap.products.outlines import on_map
from plumbmap.runs.record import RECORD
from plumbmap.runs.summaries import Row
from plumbmap.scenes.scene import Scene
from plumbmap.settings import CompareSettings, RefineSettings, SceneSettings, TrainSettings, Vectors
from plumbmap.training.labels import NEAR_PX

Options = dict[str, Any]
CEILING = "ceiling"
MOST_RUNS = 1000
TEST_SQUARE_PX = 192
USUAL_COMPARISON = {
    TrainSettings: "uncertainty=none,dropout,bayes,fast",
    RefineSettings: "method=none,self,patch,wssdl,ruadl,field",
}


def planned(settings: CompareSettings, kind: type[TrainSettings | RefineSettings]) -> dict[str, Options]:
    """Each combination's options by its name, all checked before anything runs."""
    varied = {name: text.split(",") for name, text in _assignments(settings.vary or [USUAL_COMPARISON[kind]]).items()}
    lists = {name for name, field in kind.model_fields.items() if get_origin(field.annotation) is tuple}
    fixed = {name: text.split(",") if name in lists else text for name, text in _assignments(settings.fix).items()}
    if math.prod(map(len, varied.values())) * settings.seeds > MOST_RUNS:
        raise InputError(f"That would be more than {MOST_RUNS} runs, which is the limit.")
    trials = {}
    for values in itertools.product(*varied.values()):
        combination = dict(zip(varied, values))
        title = " ".join(f"{name}={value}" for name, value in combination.items())
        trials[title] = fixed | combination
    if settings.ceiling and kind is RefineSettings:
        trials[CEILING] = fixed | {"lock": "1"}
    return {title: kind.resolve(None, options).model_dump(exclude_unset=True) for title, options in trials.items()}


def _assignments(items: Sequence[str]) -> dict[str, str]:
    values = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"{item!r} must be NAME=VALUE.")
        values[name.strip("- ").replace("-", "_")] = value
    return values


def scene_options(options: Options) -> Options:
    """Those of the options that say how the image is read."""
    return {name: value for name, value in options.items() if name in SceneSettings.model_fields}


def write_test_ground(scene: Scene, reference: Vectors, share: float, path: Path) -> Path:
    """Squares drawn at random among those that hold reference features, the same for every run."""
    frame = read_vectors(reference)
    shapes, _ = parts_in_pixels(frame, label_of(reference), scene)
    require_overlap(shapes, frame, label_of(reference), scene)
    side = min(TEST_SQUARE_PX, max(scene.grid.shape) // 4 + 1)
    squares = np.array([window.box for window in scene.grid.tiles(side)])
    squares = squares[np.unique(shapely.STRtree(squares).query(shapes, "intersects")[1])]
    count = max(round(share * len(squares)), 1)
    withheld = shapely.union_all(np.random.default_rng(0).permutation(squares)[:count])
    # References are seldom complete, so only ground near their features is scored.
    near = shapely.union_all(shapely.buffer(shapes[shapely.intersects(withheld, shapes)], NEAR_PX))
    path.unlink(missing_ok=True)
    for name, shape in (("withheld", withheld), ("scored", withheld & near)):
        write_layer(on_map(np.array([shape]), scene.grid), path, name)
    return path


def score_training(table: str | Path, reference: str | Path, folder: Path, options: Options) -> Row:
    """Train on one table of chips, and score the model on another."""
    model = folder / "model"
    trained = TrainResult.open(model) if (model / RECORD).exists() else train(table, out=model, **options)
    predicted = predict(reference, model, folder / "maps", overwrite=True, **scene_options(options))
    summary = evaluate(predicted, reference, None).summary
    times = {"seconds": trained.run["timings"]["total"], "seconds_predicting": predicted.run["timings"]["total"]}
    return _pixel_scores(summary.get("clean", summary)) | times


def score_refinement(
    image: Image, labels: Vectors, reference: Vectors, test_ground: Path | None, folder: Path, options: Options
) -> Row:
    """Refine the labels and score them; and the model too, if there is test ground."""
    if test_ground:
        options = options | {"withhold": f"{test_ground}::withheld"}
    by_round: list[np.ndarray] = []
    result = refine(image, labels, folder / "refine", overwrite=True, watch=by_round.append, **options)
    line_scores = evaluate(result, reference, None).summary
    scores: Row = {name.replace("iou", "line_iou"): value for name, value in line_scores.items() if name != "match"}
    scores["rounds"] = _round_scores(result, by_round, reference)
    history = result.summary["rounds"]
    for stage in history[0]["seconds"]:
        scores[f"seconds_{stage}"] = sum(entry["seconds"][stage] for entry in history)
    if test_ground:
        labelling = {name: options[name] for name in ("class_field", "width_field") if name in options}
        mapped = predict(image, result.model, **scene_options(options))
        width = result.summary["chosen"]["width"]
        scored = evaluate(mapped, reference, None, within=f"{test_ground}::scored", width=width, **labelling)
        scores |= _pixel_scores(scored.summary)
    return scores | {"seconds": result.run["timings"]["total"]}


def _round_scores(result: RefineResult, by_round: list[np.ndarray], reference: Vectors) -> list[Row]:
    layers = [gpd.GeoSeries(shapes, crs=result.refined.crs) for shapes in by_round]
    *in_metres, truth = position.in_metres([*layers, read_vectors(reference)])
    width = result.summary["chosen"]["width"]
    return [
        {"round": entry["round"], "iou": position.line_iou(shapes, truth, width), "sigma_px": entry["sigma_px"]}
        for entry, shapes in zip(result.summary["rounds"], in_metres)
    ]


def _pixel_scores(summary: Mapping[str, Any]) -> Row:
    scores = {name: value for name, value in summary.items() if not isinstance(value, list | dict)}
    confusion = np.array(summary["confusion"])
    wrong_and_certain = [row["inaccurate_certain"] for row in summary["classes"]]
    return scores | {
        "tn": confusion[0, 0],
        "fp": confusion[0, 1:].sum(),
        "fn": confusion[1:, 0].sum(),
        "tp": confusion[1:, 1:].sum(),
        "wrong_and_certain_background": wrong_and_certain[0],
        "wrong_and_certain_class": sum(wrong_and_certain[1:]),
    }
