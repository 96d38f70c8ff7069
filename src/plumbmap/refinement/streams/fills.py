"""Road fills and dams, as humps in a stream's long profile."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from plumbmap.refinement.streams.lines import running_median, smoothed

WIDEST_M = 120.0
"""From toe to toe: a motorway on a fill ten metres high."""
LOWEST_M = 0.5
LOWEST_SHARE = 0.2
"""Of a pixel's width. Coarse DEMs have lesser humps wherever a gorge is narrower than a cell."""
TOE = 0.1
"""A fill ends where it is down to this share of its height."""
ROUGHNESS_GAIN = 4.0
"""A fill is this many times as high as the profile's median hump."""
BUMP_GAIN = 10.0
"""And this many times as high as its median bump."""
BUMP_POINTS = 8.0
"""The trend is smoothed over this many points, about a pixel apart."""
BUMP_WINDOW = 41


class Fill(NamedTuple):
    """Indices into a profile."""

    start: int
    crest: int
    stop: int
    height: float
    """Metres above the bed, which is taken to run straight from toe to toe."""


def bumps(bed: np.ndarray) -> np.ndarray:
    """How far a profile usually is from its own smooth trend, around each point."""
    return running_median(np.abs(bed - smoothed(bed, BUMP_POINTS)), BUMP_WINDOW)


def fills(bed: np.ndarray, arc: np.ndarray, pixel_size: float) -> list[Fill]:
    """The humps of heights ``bed`` at distances ``arc``, both in metres.

    A morphological opening leaves a falling profile as it is, however steep, and cuts off what is narrower than it.
    """
    if arc[-1] <= 0:
        return []
    width = 2 * int(WIDEST_M / 2 / arc[-1] * len(arc)) + 3
    padded = np.pad(bed, width, "edge")
    hump = ndimage.white_tophat(padded, width)[width:-width]
    if hump.max() <= LOWEST_M:
        return []
    roughness = np.median(hump)
    lowest = max(LOWEST_M, LOWEST_SHARE * pixel_size, ROUGHNESS_GAIN * roughness, BUMP_GAIN * np.median(bumps(bed)))
    found = []
    while (top := hump.max()) > lowest:
        crest = int(hump.argmax())
        ground = np.flatnonzero(hump <= TOE * top + roughness)
        start = ground[ground < crest].max(initial=0)
        stop = ground[ground > crest].min(initial=len(bed) - 1)
        under = np.interp(arc[crest], arc[[start, stop]], bed[[start, stop]])
        found.append(Fill(int(start), crest, int(stop), float(bed[crest] - under)))
        hump[start : stop + 1] = 0
    return sorted(found)
