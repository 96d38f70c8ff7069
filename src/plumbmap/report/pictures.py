"""Scenes and layers as pictures."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from plumbmap.grid import Window
from plumbmap.report.palette import percentiles, rgb, stretched
from plumbmap.scenes.scene import ELEVATION, Scene


def painter(scene: Scene, typical: Window) -> Callable[[Window], np.ndarray]:
    """From a window to RGB bytes: true colour, else the first band, else hillshade. One stretch serves all."""
    names = scene.names
    pictures = [i for i, name in enumerate(names) if name != ELEVATION]
    if {"red", "green", "blue"} <= set(names):
        pictures = [names.index(colour) for colour in ("red", "green", "blue")]

    def values(window: Window) -> np.ndarray:
        if pictures:
            return scene.read(window)[pictures[:3] if len(pictures) >= 3 else pictures[:1] * 3]
        down, right = np.gradient(scene.read(window.grown(1))[0])
        return np.repeat((down + right)[None, 1:-1, 1:-1], 3, axis=0)

    limits = percentiles(values(typical))
    return lambda window: (
        np.nan_to_num(255 * stretched(values(window), limits), nan=34).astype(np.uint8).transpose(1, 2, 0)
    )


def coloured(codes: np.ndarray, colours: Mapping[int, str]) -> np.ndarray:
    table = np.full((256, 3), 255, np.uint8)
    table[list(colours)] = [rgb(colour) for colour in colours.values()]
    return table[codes]


def strip(pictures: list[np.ndarray], side: int = 256) -> np.ndarray:
    """Pictures of one shape side by side, each thinned to about ``side`` pixels."""
    step = max(-(-max(pictures[0].shape[:2]) // side), 1)
    return np.hstack(
        [np.pad(picture[::step, ::step], ((0, 0), (0, 4), (0, 0)), constant_values=255) for picture in pictures]
    )
