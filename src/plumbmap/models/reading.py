"""Reading a scene as a model sees it, and keeping a bounded number of pieces in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.models.channels import InputBand, Inputs
from plumbmap.models.model import Description
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.scene import Scene, kind_of
from plumbmap.settings import SceneSettings

TOLERANCE = 1.25
"""A model is used on pixels this much finer or coarser than any it saw; beyond that the scene is resampled."""
MAX_ZOOM = 16


def channels(scene: Scene, inputs: Inputs, window: Window) -> np.ndarray:
    outer = window.grown(inputs.halo)
    return window.cut(inputs.prepare(scene.read(outer), scene.names), outer)


def fit_inputs(places: Sequence[tuple[Scene, Window]], optional: Sequence[str] = (), *, contrast: bool) -> Inputs:
    """Scaling from up to 150 windows, evenly spread over ``places``."""
    scene = places[0][0]
    if unknown := set(optional) - set(scene.names[1:]):
        raise InputError(
            f"Only bands after the first can be optional: {', '.join(scene.names[1:])}, not {unknown.pop()}."
        )
    samples = [of.read(window) for of, window in places[:: len(places) // 150 + 1]]
    if not any(np.isfinite(sample).any() for sample in samples):
        raise InputError(f"{scene.label} has no valid pixel under the labels.")
    units = {"backscatter": "dB", "elevation": "m", "value": ""}
    bands = [InputBand(name=n, kind=kind_of(n), unit=units[kind_of(n)], optional=n in optional) for n in scene.names]
    return Inputs.fit(bands, samples, contrast=contrast)


def as_trained(scene: Scene, description: Description) -> Scene:
    """The scene with the model's bands, north up, at a pixel size that the model knows."""
    scene = scene.bound(description.inputs.names, description.inputs.optional)
    if description.pixel_size is None or scene.grid.crs is None:
        return scene.on(scene.grid.upright())
    finest, coarsest = description.pixel_size
    if all(finest / TOLERANCE <= side <= coarsest * TOLERANCE for side in scene.grid.pixel_sides):
        return scene.on(scene.grid.upright())
    size = float(np.clip(scene.grid.pixel_size, finest, coarsest))
    if not 1 / MAX_ZOOM <= size / scene.grid.pixel_size <= MAX_ZOOM:
        raise InputError(
            f"{scene.label} has pixels of {scene.grid.pixel_size:.3g} m, more than {MAX_ZOOM} times off the "
            f"{finest:.3g} to {coarsest:.3g} m that the model was trained on."
        )
    return scene.on(scene.grid.upright(size))


def open_for(image: Any, description: Description, settings: SceneSettings) -> Scene:
    """Open an image that a model is to read."""
    return open_scene(image, settings, is_radar=all(band.kind == "backscatter" for band in description.inputs.bands))
