"""From a chain of cells to a course: a smooth line in the middle of its channel, and how well the DEM defines it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.optimize import isotonic_regression

from plumbmap.alignment.layout import smoothstep
from plumbmap.alignment.likelihood import offsets
from plumbmap.alignment.stations import unit
from plumbmap.refinement.streams.fills import Fill, bumps, fills
from plumbmap.refinement.streams.lines import arc_of, running_median, smoothed
from plumbmap.refinement.streams.relief import Relief

SMOOTHING_CELLS = 1.0
"""Enough to remove the staircase of eight directions."""
SECTION_STEP_PX = 0.5
ALONG_CELLS = 2.0
"""Cross-sections are averaged over this much line."""
NOISE_CELLS = 41
LEAST_NOISE_M = 0.03
NOISE_GAIN = 2.5
"""A path picks the smoothest ground, so the DEM is this many times as noisy as the path's profile."""
FALL_PX = 0.3
"""For the band, a bank must also top the bed's fall over this length, and the bed's own bumps."""
TERRACE = 0.2
"""Ground that is less likely than this does not count, or a wide terrace would outweigh the channel in it."""
LASTING_CELLS = 81
"""A hollow in a flood plain looks like a channel, but does not last for half this length."""
WIDE_PX = (0.8, 2.0)
"""Between these sigmas the line goes from the lowest cells to the middle of the floor."""
SPILL_NOISES = 3.0
"""Ground this far below the line is a slope beside it, and no part of a level floor."""
JUNCTION_SIGMAS = 4.0
"""Within this many sigmas of its end, a reach may lack one bank."""
TOE_CELLS = 2
"""A fill spoils the cross-sections this far beyond its toes."""
CULVERT_SIGMA = 0.08
"""Of its length: how far from straight the way under a fill may be."""


class Course(NamedTuple):
    """Points about a pixel apart, going downstream."""

    xy: np.ndarray
    sigma: np.ndarray
    """How far the ground lets the stream be from there, in pixels; infinite without data."""
    blur: np.ndarray
    """The part of that which is due to noise and level ground."""


class Floor(NamedTuple):
    """The distribution of offsets along each cross-section."""

    middle: np.ndarray
    sigma: np.ndarray
    open: np.ndarray
    """Whether it runs out of the section or down a slope, so that its middle means nothing."""


def course_of(cells: np.ndarray, relief: Relief, reach: float) -> Course:
    """``cells`` are centres going downstream; banks are looked for within ``reach`` pixels."""
    cells = cells if len(cells) > 1 else cells[[0, 0]]
    xy = smoothed(cells, SMOOTHING_CELLS * relief.cell_px)
    bed = relief.heights(cells)
    seen = np.isfinite(bed)
    if seen.sum() < 2:
        return Course(xy, np.full(len(xy), np.inf), np.full(len(xy), np.inf))
    bed = np.interp(np.arange(len(bed)), np.flatnonzero(seen), bed[seen])
    crossed = fills(bed, arc_of(cells) * relief.pixel_size, relief.cell_px * relief.pixel_size)
    for fill in crossed:
        _bridge(bed, fill.start, fill.stop)
    noise, unevenness = _noise(bed)
    normals = unit(np.gradient(smoothed(cells, ALONG_CELLS), axis=0))[:, ::-1] * (-1, 1)
    steps = offsets(reach, SECTION_STEP_PX)
    sections = relief.heights(xy[:, None] + steps[:, None] * normals[:, None])
    above = np.nan_to_num(sections - sections[:, [len(steps) // 2]])
    above = ndimage.gaussian_filter1d(above, ALONG_CELLS, axis=0)
    floor = _floor(above, steps, noise)
    wider = _floor(above, steps, noise + unevenness)
    xy += smoothed(_centring(floor, arc_of(xy))[:, None] * normals, ALONG_CELLS)
    resampling = np.sqrt((relief.cell_px**2 - 1) / 12)  # a stream is anywhere within a cell of a coarser DEM
    sigma = np.hypot(_lasting(np.hypot(wider.middle, wider.sigma)), resampling)
    course = Course(xy, sigma, np.hypot(_lasting(floor.sigma), resampling))
    for fill in crossed:
        _straighten(course, fill)
    course.sigma[~seen] = course.blur[~seen] = np.inf
    return course


def _noise(bed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Differences in height, in metres, that mean nothing; and what the band adds to them.

    A real bed never rises, so its rises are noise.
    """
    falling = isotonic_regression(bed, increasing=False).x
    rises = running_median(np.abs(bed - falling), NOISE_CELLS)
    fall = ndimage.gaussian_filter1d(-np.gradient(falling), ALONG_CELLS)
    return LEAST_NOISE_M + NOISE_GAIN * rises, FALL_PX * fall + bumps(bed)


def _floor(above: np.ndarray, steps: np.ndarray, noise: np.ndarray) -> Floor:
    """From heights above the line, with p ∝ exp(-(barrier / noise)² / 2) - TERRACE.

    The barrier is the highest ground between the line and an offset, so a valley beyond a ridge does not count.
    """
    centre = len(steps) // 2
    left = np.maximum.accumulate(above[:, centre::-1], axis=1)
    right = np.maximum.accumulate(above[:, centre:], axis=1)
    barrier = np.hstack([left[:, :0:-1], right])
    p = np.maximum(np.exp(-((barrier / noise[:, None]) ** 2) / 2) - TERRACE, 0)
    p /= p.sum(1, keepdims=True)
    middle = p @ steps
    sigma = np.sqrt(np.maximum(p @ steps**2 - middle**2, 0))
    spills = ((above < -SPILL_NOISES * noise[:, None]) & (p > 0)).any(1)
    return Floor(middle, sigma, spills | p[:, [0, -1]].any(1))


def _centring(floor: Floor, arc: np.ndarray) -> np.ndarray:
    """The offset to the middle of a channel that is several cells wide, where the lowest cells wander at random."""
    wide = smoothstep((floor.sigma - WIDE_PX[0]) / (WIDE_PX[1] - WIDE_PX[0]))
    inner = smoothstep(np.minimum(arc, arc[-1] - arc) / (JUNCTION_SIGMAS * floor.sigma + 1))
    return np.where(floor.open, 0, wide * inner * floor.middle)


def _lasting(sigma: np.ndarray) -> np.ndarray:
    return np.maximum(sigma, running_median(sigma, LASTING_CELLS))


def _straighten(course: Course, fill: Fill) -> None:
    """The way under a fill is straight, and as well known as the channel at its toes."""
    start = max(fill.start - TOE_CELLS, 0)
    stop = min(fill.stop + TOE_CELLS, len(course.xy) - 1)
    for values in course:
        _bridge(values, start, stop)
    course.sigma[start : stop + 1] += CULVERT_SIGMA * (stop - start) * np.sin(np.linspace(0, np.pi, stop - start + 1))


def _bridge(values: np.ndarray, start: int, stop: int) -> None:
    values[start : stop + 1] = np.linspace(values[start], values[stop], stop - start + 1)
