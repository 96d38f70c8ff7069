"""Reading a scene as a model sees it, and keeping a bounded number of pieces in memory."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from plumbmap.errors import InputError
from plumbmap.features import Band, Inputs
from plumbmap.grid import Window
from plumbmap.io.scene import Scene, kind_of
from plumbmap.model import Description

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
    bands = [Band(name=n, kind=kind_of(n), unit=units[kind_of(n)], optional=n in optional) for n in scene.names]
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


class Cache:
    """Calls ``load`` and keeps the most recently used results, up to ``limit`` bytes."""

    def __init__(self, load: Callable[[Any], Any], limit: float) -> None:
        self.load, self.limit, self.size = load, limit, 0
        self.kept: OrderedDict[Hashable, Any] = OrderedDict()
        self.lock = threading.Lock()

    def __call__(self, key: Hashable) -> Any:
        with self.lock:
            if key in self.kept:
                self.kept.move_to_end(key)
                return self.kept[key]
        value = self.load(key)
        with self.lock:
            if key not in self.kept:
                self.kept[key] = value
                self.size += value.nbytes
            while self.size > self.limit:
                self.size -= self.kept.popitem(last=False)[1].nbytes
        return value
