"""From a chain of cells to a course: a smooth line in the middle of its channel, and how well the DEM defines it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.optimize import isotonic_regression

from plumbmap.alignment.layout import smoothstep
from plumbmap.alignment.likelihood import offsets
from plumbmap.alignment.stations import unit
from plumbmap.refinement.streams.fills import bumps, fills
from plumbmap.refinement.streams.lines import arc_of, smoothed
from plumbmap.refinement.streams.relief import Relief

SMOOTHING_CELLS = 1.0
"""Enough to remove the staircase of eight directions."""
SECTION_STEP_PX = 0.5
ALONG_CELLS = 2.0
"""Cross-sections are averaged over this much line."""
NOISE_CELLS = 41
TERRACE = 0.2
"""Ground that is less likely than this does not count, or a wide terrace would outweigh the channel in it."""
LASTING_CELLS = 81
LEAST_NOISE_M = 0.03
NOISE_GAIN = 2.5
"""A path picks the smoothest ground, so the DEM is this many times as noisy as the path's profile."""
FALL_PX = 0.3
"""A bank counts only if it is higher than the bed falls over this length."""
TOE_CELLS = 2
"""A fill spoils the cross-sections this far beyond its toes."""
CULVERT_SIGMA = 0.08
"""Of its length: how far from straight the way under a fill may be."""
BUMP_GAIN = 1.0
"""A steep bed shows its noise as bumps, not as rises. A bank must also top this many of those."""
WIDE_PX = (0.8, 2.0)
"""Between these sigmas the line goes from the lowest cells to the middle of the floor."""


class Course(NamedTuple):
    """Points about a pixel apart, going downstream."""

    xy: np.ndarray
    sigma: np.ndarray
    """How far the ground lets the stream be from there, in pixels."""
    blur: np.ndarray
    """The part of that which is due to noise and level ground."""


def course_of(cells: np.ndarray, relief: Relief, reach: float) -> Course:
    """``cells`` are centres going downstream; banks are looked for within ``reach`` pixels."""
    cells = cells if len(cells) > 1 else cells[[0, 0]]
    xy = smoothed(cells, SMOOTHING_CELLS)
    bed = relief.heights(cells)
    seen = np.isfinite(bed)
    if seen.sum() < 2:
        return Course(xy, np.full(len(xy), np.inf), np.full(len(xy), np.inf))
    bed = np.interp(np.arange(len(bed)), np.flatnonzero(seen), bed[seen])
    normals = unit(np.gradient(smoothed(cells, 2 * SMOOTHING_CELLS), axis=0))[:, ::-1] * (-1, 1)
    steps = offsets(reach, SECTION_STEP_PX)
    sections = relief.heights(xy[:, None] + steps[:, None] * normals[:, None])
    crossed = fills(bed, arc_of(cells) * relief.pixel_size, relief.pixel_size)
    for fill in crossed:
        _bridge(bed, fill.start, fill.stop)
    noise, fall = _noise(bed)
    middle, blur = _floor(sections, steps, noise)
    sigma = np.hypot(*_floor(sections, steps, noise + FALL_PX * fall + BUMP_GAIN * bumps(bed)))
    # A hollow in a flood plain looks like a channel, but does not last.
    blur = np.maximum(blur, ndimage.median_filter(blur, LASTING_CELLS, mode="mirror"))
    sigma = np.maximum(sigma, ndimage.median_filter(sigma, LASTING_CELLS, mode="mirror"))
    centring = smoothstep((blur - WIDE_PX[0]) / (WIDE_PX[1] - WIDE_PX[0]))
    arc = arc_of(xy)
    centring *= smoothstep(np.minimum(arc, arc[-1] - arc) / (4 * blur + 1))  # at a junction one bank is missing
    xy = xy + smoothed((centring * middle)[:, None] * normals, ALONG_CELLS)
    for fill in crossed:
        start = max(fill.start - TOE_CELLS, 0)
        stop = min(fill.stop + TOE_CELLS, len(xy) - 1)
        for values in (xy, sigma, blur):
            _bridge(values, start, stop)
        sigma[start : stop + 1] += CULVERT_SIGMA * (stop - start) * np.sin(np.linspace(0, np.pi, stop - start + 1))
    return Course(xy, np.where(seen, sigma, np.inf), np.where(seen, blur, np.inf))


def _bridge(values: np.ndarray, start: int, stop: int) -> None:
    values[start : stop + 1] = np.linspace(values[start], values[stop], stop - start + 1)


def _noise(bed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The difference in height, in metres, that means nothing. A real bed never rises, so its rises are noise."""
    falling = isotonic_regression(bed, increasing=False).x
    rises = ndimage.median_filter(np.abs(bed - falling), NOISE_CELLS, mode="mirror")
    fall = ndimage.gaussian_filter1d(-np.gradient(falling), ALONG_CELLS)
    return LEAST_NOISE_M + NOISE_GAIN * rises, fall


def _floor(sections: np.ndarray, steps: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of the offset under p ∝ exp(-(barrier / noise)² / 2) - TERRACE.

    The barrier is the highest ground between the line and that offset, so a valley beyond a ridge does not count.
    """
    centre = len(steps) // 2
    above = np.nan_to_num(sections - sections[:, [centre]])
    above = ndimage.gaussian_filter1d(above, ALONG_CELLS, axis=0)
    left = np.maximum.accumulate(above[:, centre::-1], axis=1)
    right = np.maximum.accumulate(above[:, centre:], axis=1)
    p = np.exp(-((np.hstack([left[:, :0:-1], right]) / noise[:, None]) ** 2) / 2)
    p = np.maximum(p - TERRACE, 0)
    p /= p.sum(1, keepdims=True)
    mean = p @ steps
    return mean, np.sqrt(np.maximum(p @ steps**2 - mean**2, 0))
