"""``plumbmap.compare``: methods, networks, kinds of uncertainty or any setting, side by side over several seeds."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

import pandas as pd

from plumbmap.api import trials
from plumbmap.api.arguments import Image
from plumbmap.api.keywords import keywords
from plumbmap.api.options import CompareOptions
from plumbmap.api.trials import Options
from plumbmap.errors import InputError
from plumbmap.files import write_whole
from plumbmap.io.tables import is_table, read_table, write_table
from plumbmap.progress import log
from plumbmap.report import plots
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.record import plain
from plumbmap.runs.result import Result
from plumbmap.runs.summaries import CompareSummary, Row
from plumbmap.scenes.images import open_scene
from plumbmap.settings import CompareSettings, RefineSettings, Saved, SceneSettings, Settings, TrainSettings, Vectors

OUTPUTS = ["table.csv", "runs.csv", "rounds.csv", "plots.png"]
PLOTTED = ("error", "coverage", "line_iou", "iou", "f1", "avu", "ece", "auroc", "seconds")


@keywords(CompareSettings)
def compare(
    image: Image,
    labels: Vectors | None = None,
    out: str | Path | None = None,
    *,
    reference: Vectors,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[CompareOptions],
) -> Result[CompareSummary]:
    """Run every combination of ``vary`` with each seed, and score it against ``reference``.

    An image with vector labels compares runs of `refine`. A table compares runs of `train`. An interrupted comparison
    resumes.

    Args:
        image: A scene, as `refine` takes it, or a CSV table with the columns ``image`` and ``labels``.
        labels: The misplaced vectors; None with a table.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        reference: The true vectors, or a table of test chips.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, or saved settings. Keywords override it.

    Returns:
        The folder, and in a `CompareSummary` the mean scores of each combination and those of each run.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        >>> streams = plumbmap.synthetic.streams(128)
        >>> image = streams.image.save("streams.tif")
        >>> brief = ["rounds=1", "steps=2", "max_shift=10"]
        >>> result = plumbmap.compare(
        ...     image, streams.labels, reference=streams.truth, vary=["method=none"], fix=brief, seeds=1
        ... )
        >>> [row["name"] for row in result.summary["table"]]
        ['method=none']
    """
    chosen = CompareSettings.resolve(settings, options)
    if not is_table(image) == is_table(reference) == (labels is None):
        raise InputError("Give IMAGE and LABELS with vectors as --reference, or a table with a table as --reference.")
    with RunFolder("compare", out, overwrite) as run:
        if labels is None:
            runs = _compare_training(Path(str(image)), Path(str(reference)), chosen, run)
        else:
            runs = _compare_refinement(image, labels, reference, chosen, run)
        rounds = [
            {"name": row["name"], "seed": row["seed"], **entry} for row in runs for entry in row.pop("rounds", ())
        ]
        table = _write(run.files, runs, rounds)
        return Result(*run.finish(chosen, CompareSummary(table=table, runs=runs, rounds=rounds)))


def _compare_training(table: Path, reference: Path, settings: CompareSettings, run: RunFolder) -> list[Row]:
    planned = trials.planned(settings, TrainSettings)
    rows = read_table(table, labelled=True) + read_table(reference, labelled=True)
    inputs = {
        "image": table,
        "reference": reference,
        "chips": [[row.image, row.labels] for row in rows],
        **_polygons_in(planned, TrainSettings),
    }
    run.begin(inputs, settings, OUTPUTS)

    def score(name: str, options: Options, folder: Path) -> Row:
        return trials.score_training(table, reference, folder, options)

    return _run_all(planned, settings.seeds, score, run.work)


def _compare_refinement(
    image: Image, labels: Vectors, reference: Vectors, settings: CompareSettings, run: RunFolder
) -> list[Row]:
    planned = trials.planned(settings, RefineSettings)
    first = next(iter(planned.values()))
    scene = open_scene(image, SceneSettings(**trials.scene_options(first)))
    inputs = {"image": scene, "labels": labels, "reference": reference, **_polygons_in(planned, RefineSettings)}
    run.begin(inputs, settings, OUTPUTS)
    test_ground = run.work / "test.gpkg" if settings.holdout else None
    # Written once: the runs count it among their inputs, and would not resume after a new copy.
    if test_ground and not test_ground.exists():
        trials.write_test_ground(scene, reference, settings.holdout, run.work / "new.gpkg").replace(test_ground)

    def score(name: str, options: Options, folder: Path) -> Row:
        given = reference if name == trials.CEILING else labels
        return trials.score_refinement(image, given, reference, test_ground, folder, options)

    return _run_all(planned, settings.seeds, score, run.work)


def _polygons_in(planned: dict[str, Options], kind: type[Settings]) -> dict[str, list[Vectors]]:
    """The files that ``vary`` and ``fix`` name are inputs too."""
    sources = [source for options in planned.values() for source in kind(**options).polygons().values()]
    return {"polygons": sources} if sources else {}


def _run_all(
    planned: dict[str, Options], seeds: int, score: Callable[[str, Options, Path], Row], work: Path
) -> list[Row]:
    """Each run's scores are kept in ``work``, and those that are there already are not made again."""
    runs = []
    for number, (seed, name) in enumerate(itertools.product(range(seeds), planned)):
        kept = work / f"{number}.json"
        if not kept.exists():
            log.info("Run %d of %d: %s, seed %d", number + 1, len(planned) * seeds, name, seed)
            scores = score(name, planned[name] | {"seed": seed}, work / str(number))
            write_whole(kept, json.dumps(plain({"name": name, "seed": seed} | scores)).encode())
        runs.append(json.loads(kept.read_bytes()))
    return runs


def _write(folder: Path, runs: list[Row], rounds: list[Row]) -> list[Row]:
    """Returns each combination's mean scores, with their standard deviations over the seeds."""
    frame = pd.DataFrame(runs).set_index("name").astype(float).reset_index()
    groups = frame.drop(columns="seed").groupby("name", sort=False)
    statistics = groups.mean().join(groups.std().add_suffix("_sd"))
    table = statistics.round(4).reset_index().to_dict("records")
    write_table(folder / "table.csv", plain(table))
    write_table(folder / "runs.csv", runs)
    if rounds:
        write_table(folder / "rounds.csv", rounds)
    plots.comparison(folder / "plots.png", frame, [score for score in PLOTTED if score in frame], rounds)
    return table
