"""``plumbmap.demo``: both jobs, on generated scenes with known truth."""

from pathlib import Path
from typing import Unpack

from plumbmap import synthetic
from plumbmap.api.evaluate import evaluate
from plumbmap.api.flood import flood
from plumbmap.api.keywords import keywords
from plumbmap.api.options import DemoOptions
from plumbmap.api.refine import refine
from plumbmap.io.vectors import write_layer
from plumbmap.report.plots import before_and_after
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.result import Result
from plumbmap.runs.summaries import DemoSummary, EvaluateSummary, Row
from plumbmap.scenes.images import open_scene
from plumbmap.settings import DemoSettings, Saved

OUTPUTS = [
    "streams.tif",
    "streams.gpkg",
    "truth.gpkg",
    "radar.tif",
    "water.tif",
    "before_after.png",
    "refine/run.json",
    "flood/run.json",
]


@keywords(DemoSettings)
def demo(
    out: str | Path | None = "plumbmap-demo",
    *,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[DemoOptions],
) -> Result[DemoSummary]:
    """Refine misplaced streams and map a flood. The inputs are kept, to try the other commands on.

    Args:
        out: The output folder. With None the files are temporary, and last as long as the result.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, or saved settings. Keywords override it.

    Returns:
        The folder, and in a `DemoSummary` the scores against the truth.

    Example:
        Two steps only show the call. Leave out ``steps`` to see the streams move.

        >>> result = plumbmap.demo("demo", steps=2)
        >>> (result.folder / "before_after.png").exists()
        True
    """
    chosen = DemoSettings.resolve(settings, options)
    with RunFolder("demo", out, overwrite) as run:
        run.begin({}, chosen, OUTPUTS)
        scores = _refine_streams(run.files, chosen)
        water_iou, areas = _map_flood(run.files, chosen)
        summary = DemoSummary(
            error_before=scores["error_before"],
            error=scores["error"],
            coverage=scores["coverage"],
            water_iou=water_iou,
            areas=areas,
        )
        return Result(*run.finish(chosen, summary))


def _refine_streams(folder: Path, settings: DemoSettings) -> EvaluateSummary:
    streams = synthetic.streams(seed=settings.seed)
    image = streams.image.save(folder / "streams.tif")
    labels = folder / "streams.gpkg"
    write_layer(streams.labels, labels, "streams")
    write_layer(streams.truth, folder / "truth.gpkg", "truth")
    refined = refine(image, labels, folder / "refine", overwrite=True, width=4, max_shift=20, **settings.model_dump())
    scores = evaluate(refined, streams.truth, None).summary
    titles = f"Before: {scores['error_before']:.1f} m off", f"After: {scores['error']:.1f} m off, with 95% bands"
    layers = {name: refined.layer(name) for name in ("original", "refined", "band")}
    before_and_after(folder / "before_after.png", open_scene(image), layers, titles)
    return scores


def _map_flood(folder: Path, settings: DemoSettings) -> tuple[float | None, list[Row]]:
    """The map's IoU with the true water, and its areas."""
    radar, water = synthetic.flood(seed=settings.seed)
    image = radar.save(folder / "radar.tif")
    truth = water.save(folder / "water.tif")
    title = "Water extent in a generated valley"
    mapped = flood(image, folder / "flood", overwrite=True, title=title, device=settings.device)
    return evaluate(mapped, truth, None).summary["iou"], mapped.summary["areas"]
