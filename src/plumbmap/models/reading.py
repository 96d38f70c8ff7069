"""Reading a scene as a model sees it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.models import sharpening
from plumbmap.models.channels import InputBand, Inputs
from plumbmap.models.levelling import gain_of
from plumbmap.models.model import Description, Model
from plumbmap.models.packaged import STARTER
from plumbmap.scenes.bands import is_unnamed
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.providers import other_satellite
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import AreaOfInterest
from plumbmap.settings import SceneSettings, TrainSettings

TOLERANCE = 1.25
"""A model is used on pixels this much finer or coarser than any it saw; beyond that the scene is resampled."""
MAX_ZOOM = 16
SCALING_WINDOWS = 150
LEVELLING_WINDOWS_ACROSS = 4
LEVELLING_WINDOW_PX = 128


def channels(scene: Scene, inputs: Inputs, window: Window) -> np.ndarray:
    """A model's input channels for a window of the scene."""
    outer = window.grown(halo_of(scene, inputs))
    values = scene.read(outer)
    if scene.sharpening:
        values = sharpening.sharpened(values, scene.sharpening)
    return window.cut(inputs.prepare(values, scene.names), outer)


def halo_of(scene: Scene, inputs: Inputs) -> int:
    """Pixels beyond a window that its `channels` depend on."""
    return inputs.halo + (sharpening.HALO_PX if scene.sharpening else 0)


def fit_inputs(places: Sequence[tuple[Scene, Window]], optional: Sequence[str] = (), *, contrast: bool) -> Inputs:
    """Scaling from up to `SCALING_WINDOWS` windows, evenly spread over ``places``."""
    scene = places[0][0]
    found = scene.find(optional)
    unknown = [name for name in optional if found.get(name) not in scene.names[1:]]
    if unknown:
        raise InputError(f"Only bands after the first can be optional: {', '.join(scene.names[1:])}, not {unknown[0]}.")
    samples = [of.read(window) for of, window in places[:: len(places) // SCALING_WINDOWS + 1]]
    if not any(np.isfinite(sample).any() for sample in samples):
        raise InputError(f"{scene.label} has no valid pixel under the labels.")
    bands = [
        InputBand(name=band.name, kind=band.kind, unit=band.unit, optional=band.name in found.values())
        for band in scene.bands
    ]
    return Inputs.fit(bands, samples, contrast=contrast)


def as_trained(scene: Scene, description: Description) -> Scene:
    """The scene with the model's bands, north up, at a pixel size and a gain that the model knows."""
    scene = scene.bound(description.inputs.names, description.inputs.optional)
    scene = scene.on(scene.surroundings or scene.grid)
    return levelled(_at_known_size(scene, description), description)


def levelled(scene: Scene, description: Description) -> Scene:
    """Without its gain and blur, if the model asks for that. Each is one number, so tiles cannot change it."""
    if not description.levelled:
        return scene
    windows = scene.squares(LEVELLING_WINDOWS_ACROSS, LEVELLING_WINDOW_PX)
    squares = np.stack(scene.each(scene.read, windows), axis=1)
    return replace(scene, gain_db=gain_of(squares + scene.gain_db), sharpening=sharpening.sharpening_for(squares[0]))


def _at_known_size(scene: Scene, description: Description) -> Scene:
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


def open_for(
    image: Any, description: Description, settings: SceneSettings, area: AreaOfInterest | None = None
) -> Scene:
    """Open an image that a model is to read."""
    kinds = [band.kind for band in description.inputs.bands]
    scene = open_scene(image, settings, is_radar=set(kinds) == {"backscatter"}, area=area)
    by_position = all(source.names == scene.names for source in scene.sources) and len(scene.names) == len(kinds)
    if by_position and any(kind == "backscatter" and is_unnamed(name) for kind, name in zip(kinds, scene.names)):
        # Unnamed bands that stand where the model has radar must be converted as radar.
        named = settings.model_copy(update={"band_names": tuple(description.inputs.names)})
        scene = open_scene(image, named, area=area)
    if "backscatter" in kinds and not isinstance(settings, TrainSettings):
        _refuse_other_satellites(scene, description)
    return scene


def _refuse_other_satellites(scene: Scene, description: Description) -> None:
    """Water and land look different at other wavelengths, and the starter has seen only Sentinel-1."""
    for source in scene.sources:
        satellite = other_satellite(source) if source.of_kind("backscatter") else None
        if satellite and description == Model.load(STARTER).description:
            raise InputError(
                f"{source.label} is from {satellite}, going by its name or tags, and the starter model knows only "
                "Sentinel-1. Adapt it to labels of your own with train --model starter, and pass the result as --model."
            )
