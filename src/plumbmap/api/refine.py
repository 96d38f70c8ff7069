"""``plumbmap.refine``: misplaced vectors in; corrected vectors, bands and a model out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.alignment.estimate import Estimate
from plumbmap.api.arguments import Image, ModelSource
from plumbmap.api.handover import Draft, Handover, Runs
from plumbmap.api.keywords import keywords
from plumbmap.api.options import RefineOptions
from plumbmap.api.results import RefineResult
from plumbmap.errors import InputError
from plumbmap.geometry.skeletons import unlabelled
from plumbmap.inference.cluster import connect
from plumbmap.inference.mapper import Mapper
from plumbmap.io.vectors import label_of, read_vectors
from plumbmap.models.model import Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import open_for
from plumbmap.notices import warn
from plumbmap.products.layers import predicted
from plumbmap.products.outlines import traced
from plumbmap.progress import log
from plumbmap.refinement import measure
from plumbmap.refinement.features import make_plan
from plumbmap.refinement.fields import without_our_fields
from plumbmap.refinement.methods.method import unwatched
from plumbmap.refinement.outcome import Outcome
from plumbmap.refinement.plan import Plan
from plumbmap.refinement.streams.method import FLOW
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.memory import forget_cached, release_freed_memory
from plumbmap.runs.repeat import EarlierRun
from plumbmap.scenes.images import open_scene
from plumbmap.settings import PredictSettings, RefineSettings, Saved, Vectors

UNSEEN = "on ground that it had not seen, the network could not find the labels"


@keywords(RefineSettings)
def refine(
    image: Image,
    labels: Vectors,
    out: str | Path | None = None,
    *,
    model: ModelSource | None = None,
    join: Runs | None = None,
    overwrite: bool = False,
    settings: Saved | None = None,
    watch: Callable[[np.ndarray], None] | None = None,
    **options: Unpack[RefineOptions],
) -> RefineResult:
    """Move ``labels`` to where ``image`` shows them, and give each a 95% band.

    Distances are ground metres, or pixels without georeferencing.

    Args:
        image: A path, a list of them, ``{band: image}``, an xarray object, or ``(array, transform, crs)``.
        labels: The misplaced lines or polygons: a path, ``FILE::LAYER``, a GeoDataFrame or a GeoSeries.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        model: Refine with this model instead of training one: a file, a run folder or a `Model`.
        join: Finished runs beside this one, or their folders. Features that met theirs are bent to meet them again.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, with its model, or saved settings. Keywords override it.
        watch: Called with the geometries after each round.

    Returns:
        The layers ``refined``, ``band`` and ``stations``, the ``model``, and a `RefineSummary`.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        One round of two steps only shows the call. Leave out ``rounds`` and ``steps`` for a real run.

        >>> streams = plumbmap.synthetic.streams(128)
        >>> image = streams.image.save("streams.tif")
        >>> result = plumbmap.refine(image, streams.labels, width=4, max_shift=10, rounds=1, steps=2)
        >>> len(result.refined) == len(streams.labels), result.summary["unit"]
        (True, 'm')
    """
    earlier = EarlierRun.read(settings)
    chosen = RefineSettings.resolve(earlier.settings, options)
    model = earlier.input("model", model)
    if chosen.scheduler:
        connect(chosen.scheduler).close()
    with RunFolder("refine", out, overwrite) as run:
        with run.timed("reading"):
            given = None if model is None else Model.load(model_source(model))
            scene = open_for(image, given.description, chosen) if given else open_scene(image, chosen)
            if chosen.drape and scene.terrain() is None:
                raise InputError("--drape needs a DEM among the bands. Add one with --band elevation=FILE.")
            plan = make_plan(
                scene, without_our_fields(read_vectors(labels, chosen.layer)), label_of(labels), chosen, given
            )
            chosen = plan.settings
            method = plan.method(run.work)
            unit = scene.grid.unit
            handover = Handover.of(plan, labels, earlier.inputs.get("join") if join is None else join)
        inputs = {"image": scene, "labels": labels, "model": model and model_source(model)}
        run.begin(inputs | {"join": handover.neighbour_files}, chosen, ["model.safetensors", *handover.outputs])
        log.info(
            "Pixels of %.3g %s, shifts up to %g %s, %d stations.",
            plan.pixel_size, unit, chosen.max_shift, unit, len(plan.layout.stations),
        )  # fmt: skip
        with run.timed("rounds"):
            estimate = method.run(partial(_show, plan, watch) if watch else unwatched)
        if not method.learnt:
            warn(
                "The run learnt nothing: %s. They stay where they were, with wide bands. Check that the image shows "
                "these features and this place.",
                "the labels follow no valleys of the DEM" if method.knowledge == FLOW else UNSEEN,
            )
        with run.timed("model"):
            forget_cached(plan.layout, plan.layout.paths, estimate)
            half_width, measured = _half_widths(plan, estimate, method.learnt)
            trained, held_out = method.model(estimate, half_width)
            trained.save(run.files / "model.safetensors")
        with run.timed("writing"):
            width = 2 * float(np.median(half_width)) * plan.pixel_size
            summary = {
                "feature": plan.feature,
                "knowledge": method.knowledge,
                "correction": method.correction,
                "learnt": method.learnt,
                "chosen": {"width": width, "max_shift": chosen.max_shift, "pixel_size": plan.pixel_size},
                "classes": plan.classes,
                "datum_step": plan.datum,
                "skill": method.skill and method.skill._asdict(),
                "kernel_px": estimate.kernel and estimate.kernel._asdict(),
                "held_out": held_out,
                "rounds": method.history,
            }
            # A county's fit is as large as all that is still to be written, so each part goes once it has served.
            del method
            plan = replace(plan)  # without its sample and first look
            release_freed_memory()
            outcome = Outcome.of(plan, estimate, measured)
            summary = outcome.summary() | summary
            layers, names = outcome.layers()
            if chosen.trace:
                layers |= _traced(outcome, trained, run)
            summary |= {"fields": names}
            draft = Draft.of(outcome, layers, summary, run.folder.resolve().name)
            del plan, estimate, outcome
            release_freed_memory()
            summary = handover.write_refined(run, chosen, draft)
        return RefineResult(*run.finish(chosen, summary))


def _show(plan: Plan, watch: Callable[[np.ndarray], None], estimate: Estimate) -> None:
    watch(Outcome.of(plan, estimate).shapes)


def _half_widths(plan: Plan, estimate: Estimate, learnt: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """The half-widths that the saved model learns, and each line's measured width if that was asked for."""
    settings, half_width = plan.settings, plan.layout.roles.half_width
    unknown = settings.width is None and settings.width_field is None
    if not learnt or not (unknown or settings.estimate_widths):
        return half_width, None
    usual, each = measure.widths(plan.scene, estimate)
    if unknown and usual:
        half_width = np.full_like(half_width, max(usual / 2, 1))
    if not settings.estimate_widths:
        return half_width, None
    return np.where(np.isfinite(each), np.maximum(each / 2, 1), half_width), each


def _traced(outcome: Outcome, model: Model, run: RunFolder) -> dict[str, gpd.GeoDataFrame]:
    plan = outcome.plan
    settings = PredictSettings(**plan.settings.model_dump(include={"seed", "device", "workers", "scheduler"}))
    lines = traced(predicted(Mapper.plan(plan.scene, model, settings), run.work / "tiles"))
    missed = unlabelled(
        lines, plan.layout.paths.parts(outcome.estimate.xy), 6 + 2 * plan.layout.roles.half_width.mean()
    )
    found = {"traced": lines, "missing": missed}
    return {name: outcome.frame(px, length=shapely.length(px) * plan.pixel_size) for name, px in found.items()}
