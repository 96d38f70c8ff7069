"""``plumbmap.inspect``: what would be made of the input, before any long run."""

from __future__ import annotations

import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import torch

from plumbmap.files import split_layer
from plumbmap.grid import crs_name
from plumbmap.io.placement import in_pixels
from plumbmap.io.tables import is_table, read_table
from plumbmap.io.vectors import crs_of, is_vector, label_of, layers_of, read_vectors
from plumbmap.models.model import Model
from plumbmap.models.packaged import STARTER
from plumbmap.networks.sampling import Predictor
from plumbmap.refinement.plan import make_plan
from plumbmap.runs.folder import plain
from plumbmap.scenes import radar
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.masks import open_mask
from plumbmap.scenes.scene import Scene, kind_of
from plumbmap.scenes.source import spread
from plumbmap.settings import RefineSettings

TRAINING_COST = 3.2
"""A training step, in forward passes of the same pixels."""


def inspect(image: Any, labels: Any = None, *, settings: Any = None, **options: Any) -> dict[str, Any]:
    """Describe the image, the labels, and the run that ``refine`` would make of them with these ``options``."""
    chosen = RefineSettings.resolve(settings, options)
    if is_table(image):
        rows = read_table(image, labelled=False)
        return {"table": {"rows": len(rows), "first": rows[0].stem}} | inspect(
            rows[0].image, settings=chosen.model_dump()
        )
    scene, speed = open_scene(image, chosen), _pixels_a_second()
    found = {"image": _image(scene) | {"seconds_to_predict": math.ceil(2 * math.prod(scene.grid.shape) / speed)}}
    if labels is not None and is_vector(labels):
        found |= _vectors(scene, labels, chosen, speed)
    elif labels is not None:
        mask = open_mask(labels, scene, (255,))
        values = np.unique([mask.read(window) for window in spread(scene.grid, 8)])
        found["labels"] = {"kind": "mask", "values_in_a_sample": values[values >= 0][:70]}
    return plain(found)


def _image(scene: Scene) -> dict[str, Any]:
    grid, units = scene.grid, {name: unit for source in scene.sources for name, unit in source.radar_units.items()}
    sample = np.stack([scene.read(window) for window in spread(grid, 8)], axis=1)
    valid = np.isfinite(sample[0])
    roles = {
        "value": "picture",
        "elevation": "terrain: relief at two scales, and slope",
        "backscatter": "radar, read in dB",
    }
    bands = {
        name: roles[kind_of(name)]
        + (f" (stored as {units[name]})" if name in units else "")
        + ("; from {:.4g} to {:.4g}".format(*np.quantile(band[valid], [0.01, 0.99])) if valid.any() else "")
        for name, band in zip(scene.names, sample)
    }
    acquired = radar.acquired(scene.sources)
    return {
        "files": [source.label for source in scene.sources],
        "crs": crs_name(grid.crs),
        "size": f"{grid.shape[1]} x {grid.shape[0]}",
        "pixel": "{:.3g} x {:.3g} ".format(*grid.pixel_sides) + grid.unit,
        "valid_share": valid.mean(),
        "acquired": acquired and acquired.isoformat(),
        "bands": bands,
    }


def _vectors(scene: Scene, labels: Any, settings: RefineSettings, speed: float) -> dict[str, Any]:
    path, named = split_layer(labels) if isinstance(labels, str | Path) else (None, None)
    layers = layers_of(path) if path else []
    if len(layers) > 1 and not (named or settings.layer):
        return {"labels": {"layers": layers, "note": "Name one with --layer to see more."}}
    frame = read_vectors(labels, settings.layer)
    plan = make_plan(scene, frame, label_of(labels), settings, None)
    used, layout = plan.settings, plan.layout
    length = layout.stations.stretch[layout.visible].sum()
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
            "pixel_size": plan.pixel_size,
            "max_shift": used.max_shift,
            "width": used.width or "measured in the image",
            "stations": len(layout.stations),
            "rigid_groups": layout.group.max() + 1,
            "rounds": used.rounds,
            "steps": used.steps,
            "seconds": round((trained + used.rounds * 700 * length) / speed, -1),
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
