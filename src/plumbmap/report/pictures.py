"""Scenes and layers as pictures."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from PIL import Image

from plumbmap.grid import Window
from plumbmap.report.palette import percentiles, rgb, stretched
from plumbmap.scenes.scene import Scene

TRUE_COLOUR = ("red", "green", "blue")
NO_DATA_GREY = 34
GAP_PX = 4


def painter(scene: Scene, typical: Window) -> Callable[[Window], np.ndarray]:
    """From a window to RGB bytes: true colour, else the first bands, else hillshade. One stretch serves all."""
    shown = _shown_bands(scene)

    def values(window: Window) -> np.ndarray:
        return scene.read(window)[shown] if shown else _hillshade(scene, window)

    sample = values(typical)
    limits = percentiles(sample)

    def paint(window: Window) -> np.ndarray:
        levels = stretched(sample if window == typical else values(window), limits)
        levels *= 255
        levels[np.isnan(levels)] = NO_DATA_GREY
        return np.stack(levels.astype(np.uint8), axis=-1)  # quicker than a transpose that Pillow must copy

    return paint


def _shown_bands(scene: Scene) -> list[int]:
    """The bands for red, green and blue; none if the scene has only heights."""
    if set(TRUE_COLOUR) <= set(scene.names):
        return [scene.names.index(colour) for colour in TRUE_COLOUR]
    pictures = [i for i, band in enumerate(scene.bands) if band.kind != "elevation"]
    return pictures[:3] if len(pictures) >= 3 else pictures[:1] * 3


def _hillshade(scene: Scene, window: Window) -> np.ndarray:
    """Lit from the upper left."""
    outer = window.grown(1)
    down, right = np.gradient(scene.read(outer)[0])
    return np.stack([window.cut(down + right, outer)] * 3)


def pieced(pieces: Iterable[tuple[Window, Image.Image]], area: Window, step: int, mode: str) -> Image.Image:
    """The area in one picture, from pieces that are reduced by ``step`` already, each with the window that it shows."""
    height, width = (math.ceil(side / step) for side in area.shape)
    picture = Image.new(mode, (width, height))
    for window, piece in pieces:
        picture.paste(piece, ((window.col - area.col) // step, (window.row - area.row) // step))
    return picture


def coloured(codes: np.ndarray, colours: Mapping[int, str]) -> np.ndarray:
    """RGB bytes, white for the codes that have no colour."""
    table = np.full((256, 3), 255, np.uint8)
    table[list(colours)] = [rgb(colour) for colour in colours.values()]
    return table[codes]


def strip(pictures: Sequence[np.ndarray], side: int = 256) -> np.ndarray:
    """Pictures of one shape side by side, each thinned to about ``side`` pixels."""
    step = math.ceil(max(pictures[0].shape[:2]) / side)
    gap = ((0, 0), (0, GAP_PX), (0, 0))
    return np.hstack([np.pad(picture[::step, ::step], gap, constant_values=255) for picture in pictures])
