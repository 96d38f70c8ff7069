"""``plumbmap.demo``: both jobs, on generated scenes with known truth."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from plumbmap import synthetic
from plumbmap.api.evaluate import evaluate
from plumbmap.api.flood import flood
from plumbmap.api.refine import refine
from plumbmap.io.vectors import write_layer
from plumbmap.report.plots import before_and_after
from plumbmap.runs.folder import Result, RunFolder
from plumbmap.scenes.images import open_scene
from plumbmap.settings import DemoSettings


def demo(
    out: str | Path | None = "plumbmap-demo", *, overwrite: bool = False, settings: Any = None, **options: Any
) -> Result:
    """Refine misplaced streams and map a flood. The inputs are kept, to try the other commands on."""
    chosen = DemoSettings.resolve(settings, options)
    with RunFolder("demo", out, overwrite) as run:
        inputs = ["streams.tif", "streams.gpkg", "truth.gpkg", "radar.tif", "water.tif"]
        run.begin({}, chosen, [*inputs, "refine", "flood", "before_after.png"])
        streams, (radar, water) = synthetic.streams(seed=chosen.seed), synthetic.flood(seed=chosen.seed)
        for name, picture in (("streams", streams.image), ("radar", radar), ("water", water)):
            picture.save(run.files / f"{name}.tif")
        write_layer(streams.labels, run.files / "streams.gpkg", "streams")
        write_layer(streams.truth, run.files / "truth.gpkg", "truth")
        image, labels = run.files / "streams.tif", run.files / "streams.gpkg"
        refined = refine(
            image, labels, run.files / "refine", overwrite=True, width=4, max_shift=20, **chosen.model_dump()
        )
        scores = evaluate(refined, streams.truth, None).summary
        titles = f"Before: {scores['error_before']:.1f} m off", f"After: {scores['error']:.1f} m off, with 95% bands"
        layers = {name: refined.layer(name) for name in ("original", "refined", "band")}
        before_and_after(run.files / "before_after.png", open_scene(image), layers, titles)
        mapped = flood(
            run.files / "radar.tif", run.files / "flood", overwrite=True, title="Water extent in a generated valley"
        )
        summary = {name: scores[name] for name in ("error_before", "error", "coverage")}
        summary |= {
            "water_iou": evaluate(mapped, run.files / "water.tif", None).summary["iou"],
            "areas": mapped.summary["areas"],
        }
        return Result(*run.finish(chosen, summary))
