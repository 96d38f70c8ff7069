"""Opening what a radar scene is judged against: earlier scenes of its ground, and a DEM."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plumbmap.errors import InputError
from plumbmap.notices import warn
from plumbmap.scenes.bands import ELEVATION
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.plausibility import pooled
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import AreaOfInterest
from plumbmap.scenes.times import stamp_of
from plumbmap.settings import SceneSettings

SAMPLES_ACROSS = 6
"""As when a scene is decided, so that the same blocks serve."""
ENOUGH_COVER = 0.98
COARSEST_DEM_M = 100
"""Larger pixels put a valley's sides on its floor."""
SAME_DB = 0.01


def open_dem(source: Any, scene: Scene, settings: SceneSettings, area: AreaOfInterest | None = None) -> Scene:
    """Heights in metres, checked against the scene."""
    settings = SceneSettings(height_units=settings.height_units)
    opened = open_scene(source, settings, area=area)
    if opened.terrain() is None and len(opened.names) == 1 and opened.bands[0].kind == "value":
        opened = open_scene({ELEVATION: source}, settings, area=area)
    dem = opened.terrain()
    if dem is None:
        raise InputError(f"--dem {opened.label} has no band of heights. Give a raster with one band, in metres.")
    _require_overlap(dem, scene, "--dem")
    if dem.grid.crs and dem.grid.pixel_size > COARSEST_DEM_M:
        raise InputError(
            f"--dem {dem.label} has pixels of {dem.grid.pixel_size:.0f} m, too large to tell a valley floor from its "
            f"sides. Use a DEM of {COARSEST_DEM_M} m or finer, such as the Copernicus DEM."
        )
    return dem


def check_context(scene: Scene, earlier: Sequence[Scene], dem: Scene | None) -> None:
    """Refuse earlier scenes that lie elsewhere, are later than ``scene``, or are that scene; and warn of gaps."""
    for before in earlier:
        _require_overlap(before, scene, "--before")
        _require_earlier(before, scene)
    if not earlier and dem is None and scene.area is None:
        return
    samples = [_sample(before, scene) for before in earlier]
    own = _sample(scene, scene)
    for before, sample in zip(earlier, samples):
        difference = pooled([np.abs(sample - own)])
        if difference.size and difference.max() < SAME_DB:
            raise InputError(f"--before {before.label} holds the same image as {scene.label}. Give an earlier pass.")
    inside = np.stack([scene.inside(window) for window in scene.squares(SAMPLES_ACROSS)])
    seen = inside & np.isfinite(own)
    if scene.area is not None:
        on_grid = scene.area.intersection(scene.grid.window.box).area / scene.area.area
        if (shown := on_grid * _cover([own], inside)) < ENOUGH_COVER:
            warn("%s shows only about %.0f%% of the area. The rest is not observed.", scene.label, 100 * shown)
    if earlier and (cover := _cover(samples, seen)) < ENOUGH_COVER:
        warn(
            "The earlier scenes show %.0f%% of %s. Elsewhere flood cannot be told from normal water, so all water "
            "there is only possible flood.",
            100 * cover,
            scene.label,
        )
    if dem and (cover := _cover([_sample(dem, scene)], seen)) < ENOUGH_COVER:
        warn("%s has heights for %.0f%% of %s. Elsewhere shadow is not ruled out.", dem.label, 100 * cover, scene.label)


def _require_overlap(other: Scene, scene: Scene, option: str) -> None:
    if (other.grid.crs is None) != (scene.grid.crs is None):
        without = other if other.grid.crs is None else scene
        raise InputError(f"{without.label} has no CRS, so {option} cannot be laid on the scene. Assign its CRS first.")
    if not other.on(scene.grid).outline.intersection(scene.grid.window.box).area:
        raise InputError(f"{option} {other.label} does not reach {scene.label}. Check its place and its CRS.")


def _require_earlier(before: Scene, scene: Scene) -> None:
    then = stamp_of(before.sources[0])
    now = stamp_of(scene.sources[0])
    if then and now and then.is_own and now.is_own and then.time.date() > now.time.date():
        raise InputError(
            f"--before {before.label} is from {then}, which is after {scene.label} ({now}). "
            "Give the flood as IMAGE and the earlier scene as --before."
        )


def _sample(other: Scene, scene: Scene) -> np.ndarray:
    """The first band of ``other``, in squares spread over ``scene``."""
    placed = replace(other, grid=scene.grid, area=scene.area)
    return np.stack(placed.each(placed.read, scene.squares(SAMPLES_ACROSS)))[:, 0]


def _cover(samples: Sequence[np.ndarray], ground: np.ndarray) -> float:
    """The share of the ground where any of the samples has data."""
    return float(np.isfinite(np.stack(samples)[:, ground]).any(axis=0).mean()) if ground.any() else 1.0
