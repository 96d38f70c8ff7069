"""``plumbmap.compare``: methods, networks, kinds of uncertainty or any setting, side by side over several seeds."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.api.evaluate import evaluate
from plumbmap.api.map_products import on_map
from plumbmap.api.predict import predict
from plumbmap.api.refine import refine
from plumbmap.api.train import train
from plumbmap.errors import InputError
from plumbmap.files import write_whole
from plumbmap.io.placement import in_pixels, require_overlap
from plumbmap.io.tables import is_table, read_table, write_table
from plumbmap.io.vectors import label_of, read_vectors, write_layer
from plumbmap.metrics import position
from plumbmap.progress import log
from plumbmap.report import plots
from plumbmap.runs.folder import RECORD, Result, RunFolder, plain
from plumbmap.scenes.images import open_scene
from plumbmap.settings import CompareSettings, RefineSettings, SceneSettings, TrainSettings
from plumbmap.training.labels import NEAR_PX

MOST_RUNS = 1000
TEST_SQUARE_PX = 192
PLOTTED = ("error", "coverage", "line_iou", "iou", "f1", "avu", "ece", "auroc", "seconds")


def compare(
    image: Any,
    labels: Any = None,
    out: str | Path | None = None,
    *,
    reference: Any,
    overwrite: bool = False,
    settings: Any = None,
    **options: Any,
) -> Result:
    """Run every combination of ``vary`` with each seed, and score it against ``reference``.

    An image with vector labels compares runs of `refine`, against the true vectors. A table compares runs of `train`,
    against a table of test chips. An interrupted comparison resumes. ``options`` are those of `CompareSettings`.
    """
    chosen, chips = CompareSettings.resolve(settings, options), is_table(image)
    if chips != is_table(reference) or chips != (labels is None):
        raise InputError("Give IMAGE and LABELS with vectors as --reference, or a table with a table as --reference.")
    trials = _trials(chosen, TrainSettings if chips else RefineSettings)
    if chips:
        read_table(reference, labelled=True)
    else:
        image = open_scene(image, SceneSettings(**_only(next(iter(trials.values())), SceneSettings)))
    with RunFolder("compare", out, overwrite) as run:
        run.begin(
            {"image": image, "labels": labels, "reference": reference}, chosen, ["table.csv", "runs.csv", "plots.png"]
        )
        test = _test_ground(image, reference, chosen.holdout, run.work) if chosen.holdout and not chips else None
        runs = []
        for number, (seed, (name, own)) in enumerate(itertools.product(range(chosen.seeds), trials.items())):
            done, folder = run.work / f"{number}.json", run.work / str(number)
            if not done.exists():
                log.info("Run %d of %d: %s, seed %d", number + 1, len(trials) * chosen.seeds, name, seed)
                given = reference if name == "ceiling" else labels
                own = own | {"seed": seed}
                scores = (
                    _trained(image, reference, folder, own)
                    if chips
                    else _refined(image, given, reference, test, folder, own)
                )
                write_whole(done, json.dumps(plain({"name": name, "seed": seed} | scores)).encode())
            runs.append(json.loads(done.read_text()))
        curves = [{"name": r["name"], "seed": r["seed"], **entry} for r in runs for entry in r.pop("rounds", ())]
        return Result(*run.finish(chosen, {"table": _write(run.files, runs, curves), "runs": runs, "rounds": curves}))


def _only(options: dict[str, Any], kind: type[SceneSettings]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in kind.model_fields}


def _trials(settings: CompareSettings, kind: type[TrainSettings | RefineSettings]) -> dict[str, dict[str, Any]]:
    """Named options, all checked before anything runs."""

    def parsed(items: Sequence[str]) -> dict[str, str]:
        if wrong := [item for item in items if "=" not in item]:
            raise InputError(f"{wrong[0]!r} must be NAME=VALUE.")
        return {name.strip("- ").replace("-", "_"): value for name, value in (item.split("=", 1) for item in items)}

    default = (
        "uncertainty=none,dropout,bayes,fast" if kind is TrainSettings else "method=none,self,patch,wssdl,ruadl,field"
    )
    varied = {name: values.split(",") for name, values in parsed(settings.vary or (default,)).items()}
    fixed = {
        n: v.split(",") if n in ("band_names", "optional_bands", "ignore") else v
        for n, v in parsed(settings.fix).items()
    }
    if np.prod([float(len(values)) for values in varied.values()]) * settings.seeds > MOST_RUNS:
        raise InputError(f"That would be more than {MOST_RUNS} runs, which is the limit.")
    combinations = [dict(zip(varied, values)) for values in itertools.product(*varied.values())]
    trials = {" ".join(f"{name}={value}" for name, value in own.items()): fixed | own for own in combinations}
    if settings.ceiling and kind is RefineSettings:
        trials["ceiling"] = fixed | {"lock": "1"}
    return {name: kind.resolve(None, own).model_dump(exclude_unset=True) for name, own in trials.items()}


def _test_ground(scene: Any, reference: Any, share: float, folder: Path) -> str:
    """Squares drawn at random among those that hold reference features, the same for every run."""
    path, frame = folder / "test.gpkg", read_vectors(reference)
    path.unlink(missing_ok=True)
    shapes = in_pixels(frame, label_of(reference), scene)
    require_overlap(shapes, frame, label_of(reference), scene)
    squares = np.array([window.box for window in scene.grid.tiles(min(TEST_SQUARE_PX, max(scene.grid.shape) // 4 + 1))])
    squares = squares[np.unique(shapely.STRtree(squares).query(shapes, "intersects")[1])]
    chosen = shapely.union_all(np.random.default_rng(0).permutation(squares)[: max(round(share * len(squares)), 1)])
    # References are seldom complete, so only ground near their features is scored.
    near = chosen & shapely.union_all(shapely.buffer(shapes[shapely.intersects(chosen, shapes)], NEAR_PX))
    for name, shape in (("withheld", chosen), ("scored", near)):
        write_layer(on_map(np.array([shape]), scene.grid), path, name)
    return str(path)


def _pixel_scores(summary: dict[str, Any]) -> dict[str, Any]:
    scores = {name: value for name, value in summary.items() if not isinstance(value, list | dict)}
    confusion, per_class = np.array(summary["confusion"]), summary["classes"]
    counts = {
        "tn": confusion[0, 0],
        "fp": confusion[0, 1:].sum(),
        "fn": confusion[1:, 0].sum(),
        "tp": confusion[1:, 1:].sum(),
    }
    blind = [row["inaccurate_certain"] for row in per_class]
    return scores | counts | {"wrong_and_certain_background": blind[0], "wrong_and_certain_class": sum(blind[1:])}


def _trained(table: Any, reference: Any, folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    model = folder / "model"
    trained = Result.open(model) if (model / RECORD).exists() else train(table, out=model, **options)
    predicted = predict(reference, model, folder / "maps", overwrite=True, **_only(options, SceneSettings))
    summary = evaluate(predicted, reference, None).summary
    times = {"seconds": trained.run["timings"]["total"], "seconds_predicting": predicted.run["timings"]["total"]}
    return _pixel_scores(summary.get("clean", summary)) | times


def _refined(
    scene: Any, labels: Any, reference: Any, test: str | None, folder: Path, options: dict[str, Any]
) -> dict[str, Any]:
    rounds: list[np.ndarray] = []
    withheld = {"withhold": f"{test}::withheld"} if test else {}
    result = refine(scene, labels, folder / "refine", overwrite=True, watch=rounds.append, **options | withheld)
    scores, width = dict(evaluate(result, reference, None).summary), result.summary["chosen"]["width"]
    scores = {name.replace("iou", "line_iou"): value for name, value in scores.items() if name != "match"}
    *shapes, truth = position.in_metres(
        [*(gpd.GeoSeries(s, crs=result.refined.crs) for s in rounds), read_vectors(reference)]
    )
    history = result.summary["rounds"]
    scores["rounds"] = [
        {"round": entry["round"], "iou": position.line_iou(own, truth, width), "sigma_px": entry["sigma_px"]}
        for entry, own in zip(history, shapes)
    ]
    scores |= {f"seconds_{part}": sum(entry["seconds"][part] for entry in history) for part in history[0]["seconds"]}
    if test:
        labelling = {name: options[name] for name in ("class_field", "width_field") if name in options}
        pixels = evaluate(
            predict(scene, result.model), reference, None, within=f"{test}::scored", width=width, **labelling
        )
        scores |= _pixel_scores(pixels.summary)
    return scores | {"seconds": result.run["timings"]["total"]}


def _write(folder: Path, runs: list[dict[str, Any]], curves: list[dict[str, Any]]) -> list[dict[str, Any]]:
    frame = pd.DataFrame(runs).set_index("name").astype(float).reset_index()
    groups = frame.drop(columns="seed").groupby("name", sort=False)
    table = groups.mean().join(groups.std().add_suffix("_sd")).round(4).reset_index().to_dict("records")
    write_table(folder / "table.csv", plain(table))
    write_table(folder / "runs.csv", runs)
    if curves:
        write_table(folder / "rounds.csv", curves)
    plots.comparison(folder / "plots.png", frame, [score for score in PLOTTED if score in frame], curves)
    return table
