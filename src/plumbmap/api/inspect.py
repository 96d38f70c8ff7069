"""``plumbmap.inspect``: what would be made of the input, before any long run."""

import math
import time
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

import numpy as np
import shapely
import torch

from plumbmap.alignment.layout import load_of
from plumbmap.api.arguments import Image, Labels
from plumbmap.api.keywords import keywords
from plumbmap.api.options import RefineOptions
from plumbmap.files import split_layer
from plumbmap.grid import crs_name
from plumbmap.io.placement import in_pixels
from plumbmap.io.tables import is_table, read_table
from plumbmap.io.vectors import crs_of, is_vector, label_of, layers_of, read_vectors
from plumbmap.models.model import Model
from plumbmap.models.packaged import STARTER
from plumbmap.networks.sampling import Predictor
from plumbmap.notices import collecting
from plumbmap.refinement.features import make_plan
from plumbmap.runs.record import plain
from plumbmap.scenes.bands import Band
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.masks import WHITE, open_mask
from plumbmap.scenes.scene import Scene
from plumbmap.settings import RefineSettings, Saved

TRAINING_COST = 3.2
"""A training step, in forward passes of the same pixels."""
PREDICTION_COST = 2
"""A whole prediction, with reading and writing, in forward passes."""
REGION_COST = 12_000
"""Fitting one station in a region, in forward passes of one pixel."""
MOST_CODES_SHOWN = 70
ROLES = {
    "value": "picture",
    "elevation": "terrain: relief at two scales, and slope",
    "backscatter": "radar, read in dB",
}


class Inspection(TypedDict, total=False):
    """What `inspect` finds. Each section maps plain names to plain values."""

    table: dict[str, Any]
    """For a table: its rows."""
    image: dict[str, Any]
    """The files, CRS, size, pixel size, time and bands."""
    decisions: list[str]
    """What was made of the image's files, and on what evidence."""
    labels: dict[str, Any]
    """The layers, CRS and features of vectors, or the codes of a mask."""
    refine: dict[str, Any]
    """What `refine` would take the labels for, the lengths that it would use, and about how many seconds."""
    warnings: list[str]
    """What a run would warn of."""


@keywords(RefineSettings)
def inspect(
    image: Image, labels: Labels | None = None, *, settings: Saved | None = None, **options: Unpack[RefineOptions]
) -> Inspection:
    """Describe the image, the labels, and the run that `refine` would make of them.

    Args:
        image: Anything that `refine` or `flood` takes. Of a table, the first image is described.
        labels: Vectors or a mask.
        settings: An earlier ``run.json``, or saved settings. Keywords override it.

    Returns:
        The sections ``image``, ``decisions`` and ``warnings``; with labels also ``labels``, and for vectors ``refine``.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        >>> radar, water = plumbmap.synthetic.flood(64)
        >>> plumbmap.inspect(radar.save("radar.tif"))["decisions"][0]
        'VV, VH: radar backscatter, going by tags.'
    """
    chosen = RefineSettings.resolve(settings, options)
    found: dict[str, Any] = {}
    with collecting() as warnings:
        if is_table(image):
            rows = read_table(cast(Path, image), labelled=False)
            found["table"] = {"rows": len(rows), "first": rows[0].stem}
            image = rows[0].image
            labels = None
        scene = open_scene(image, chosen)
        speed = _pixels_a_second()
        seconds = math.ceil(PREDICTION_COST * math.prod(scene.grid.shape) / speed)
        found["image"] = _image(scene) | {"seconds_to_predict": seconds}
        found["decisions"] = scene.decisions()
        if labels is not None and is_vector(labels):
            found |= _vectors(scene, labels, chosen, speed)
        elif labels is not None:
            codes = open_mask(labels, scene, (WHITE,)).codes_in_a_sample()
            found["labels"] = {"kind": "mask", "values_in_a_sample": codes[:MOST_CODES_SHOWN]}
    return cast(Inspection, plain(found | {"warnings": warnings}))


def _image(scene: Scene) -> dict[str, Any]:
    grid = scene.grid
    sample = np.stack(scene.each(scene.read, scene.squares(8)), axis=1)
    valid = np.isfinite(sample[0])
    acquired = min((band.time for band in scene.bands if band.time), default=None)
    return {
        "files": [source.label for source in scene.sources],
        "crs": crs_name(grid.crs),
        "size": f"{grid.shape[1]} x {grid.shape[0]}",
        "pixel": "{:.3g} x {:.3g} ".format(*grid.pixel_sides) + grid.unit,
        "valid_share": valid.mean(),
        "acquired": acquired and acquired.isoformat(),
        "bands": {band.name: _band(scene, band, values[valid]) for band, values in zip(scene.bands, sample)},
    }


def _band(scene: Scene, band: Band, values: np.ndarray) -> str:
    text = ROLES[band.kind]
    layers = [layer for source in scene.sources for layer in source.layers if layer.name == band.name]
    if stored := sorted({layer.storage for layer in layers if layer.storage}):
        text += f" (stored as {' and '.join(stored)})"
    if values.size:
        text += "; from {:.4g} to {:.4g}".format(*np.quantile(values, [0.01, 0.99]))
    return text


def _vectors(scene: Scene, labels: Any, settings: RefineSettings, speed: float) -> dict[str, Any]:
    path, named = split_layer(labels) if isinstance(labels, str | Path) else (None, None)
    layers = layers_of(path) if path else []
    if len(layers) > 1 and not (named or settings.layer):
        return {"labels": {"layers": layers, "note": "Name one with --layer to see more."}}
    frame = read_vectors(labels, settings.layer)
    plan = make_plan(scene, frame, label_of(labels), settings, None)
    used, layout = plan.settings, plan.layout
    studied = plan.studied.stations.stretch[plan.studied.visible].sum()
    regions = REGION_COST * load_of(1.0, layout.group[layout.stations.path]).sum() if plan.sample else 0
    trained = (2 * used.rounds + 1) * (used.steps or 0) * 12 * 64**2 * TRAINING_COST
    return {
        "labels": {
            "layers": layers,
            "crs": crs_name(crs_of(frame)),
            "features": len(frame),
            "types": frame.geom_type.value_counts().to_dict(),
            "on_the_image": shapely.intersects(scene.outline, in_pixels(frame, label_of(labels), scene)).sum(),
            "datum_step": plan.datum,
            "classes": plan.classes,
        },
        "refine": {
            "feature": plan.feature,
            "pixel_size": plan.pixel_size,
            "max_shift": used.max_shift,
            "width": used.width or "measured in the image",
            "stations": len(layout.stations),
            "rigid_groups": layout.group.max() + 1,
            "rounds": used.rounds,
            "steps": used.steps,
            "seconds": round((trained + used.rounds * 700 * studied + regions) / speed, -1),
        },
    }


def _pixels_a_second() -> float:
    """Time the compact network on this machine."""
    model = Model.load(STARTER)
    predictor, image = Predictor(model.network, 1), torch.zeros(1, model.description.inputs.channels, 512, 512)
    predictor.logits(image)
    start = time.perf_counter()
    predictor.logits(image)
    return 512**2 / (time.perf_counter() - start) / 1.5
