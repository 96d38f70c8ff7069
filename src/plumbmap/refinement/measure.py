"""Readings taken along the corrected lines: their widths, and their heights."""

from collections.abc import Callable

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.likelihood import sample
from plumbmap.grid import Window
from plumbmap.scenes.scene import Scene

STEP_PX = 0.5
WIDEST_PX = 32
MOST_STATIONS = 100_000
SQUARE_PX = 256
JOINED = 4
"""A larger square is this many across."""


def values_at(
    scene: Scene, xy: np.ndarray, read: Callable[[np.ndarray, np.ndarray], np.ndarray] = sample
) -> np.ndarray:
    """Every band at groups of neighbouring points ``(group, point, 2)``, reading only where there are some."""
    out = np.full((len(scene.names), *xy.shape[:-1]), np.nan, np.float32)
    inside = np.flatnonzero(((xy[:, 0] > -WIDEST_PX) & (xy[:, 0] < np.add(scene.grid.shape[::-1], WIDEST_PX))).all(1))
    square = _squares(xy[inside, 0])
    for own in np.split(inside[np.argsort(square, kind="stable")], np.cumsum(np.bincount(square))[:-1]):
        if len(own):
            window = Window.around(xy[own].reshape(-1, 2)).grown(1)
            out[:, own] = [read(band, xy[own] - (window.col, window.row)) for band in scene.read(window)]
    return out


def _squares(xy: np.ndarray) -> np.ndarray:
    """The number of each point's square. Every read opens the file, so crowded ground is read in larger squares."""
    small, square = np.unique((xy // SQUARE_PX).view(complex)[:, 0], return_inverse=True)
    large, of_small = np.unique(small.real // JOINED + 1j * (small.imag // JOINED), return_inverse=True)
    return of_small[square] if len(small) > len(large) * JOINED**2 / 2 else square


def widths(scene: Scene, estimate: Estimate) -> tuple[float | None, np.ndarray]:
    """The layer's and each row's width in pixels, at half the height of the mean cross-section; NaN if none shows."""
    layout = estimate.layout
    out = np.full(len(layout.roles.kind), np.nan)
    index = np.flatnonzero(layout.visible & ~layout.paths.is_ring[layout.stations.path])
    index = index[:: len(index) // MOST_STATIONS + 1]
    names = tuple(band.name for band in scene.bands if band.kind != "elevation")
    if not len(index) or not names:  # a valley has no edge to measure
        return None, out
    steps = np.arange(-WIDEST_PX / 2, WIDEST_PX / 2 + STEP_PX, STEP_PX)
    points = layout.stations[index].positions(estimate.xy)[:, None] + steps[:, None] * estimate.normals[index, None]
    sections = values_at(scene.bound(names[:8]), points)
    whole = np.isfinite(sections).all((0, 2))
    if not whole.any():
        return None, out
    sections = sections[:, whole]
    rows = layout.stations.row[index[whole]]
    sections /= sections.std((1, 2), keepdims=True) + 1e-12
    sections = (sections + sections[..., ::-1])[..., len(steps) // 2 :] / 2
    order = np.argsort(rows, kind="stable")
    present, first = np.unique(rows[order], return_index=True)
    out[present] = [_width(sections[:, own].mean(1)) for own in np.split(order, first[1:])]
    usual = _width(sections.mean(1))
    return (usual if np.isfinite(usual) else None), out


def _width(section: np.ndarray) -> float:
    contrast = section - section[:, -8:].mean(1, keepdims=True)
    height = contrast[:, :2].mean(1) @ contrast
    if height[0] < 0.01:
        return np.nan
    edge = max(int(np.argmax(height < height[0] / 2)), 1)
    return float(2 * STEP_PX * (edge - (height[0] / 2 - height[edge]) / max(height[edge - 1] - height[edge], 1e-9)))


def lowest_at(terrain: Scene, xy: np.ndarray) -> np.ndarray:
    """The height of the lowest of the four cells around each point; NaN if none has one."""
    centres = np.floor(xy - 0.5)[:, None] + 0.5 + np.array(list(np.ndindex(2, 2)))
    return np.fmin.reduce(values_at(terrain, centres, _cell)[0], axis=1)


def _cell(image: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return image[xy[..., 1].astype(int), xy[..., 0].astype(int)]
