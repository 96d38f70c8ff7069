"""Colours shared by rasters, styles, pages and printed maps. They differ in lightness, so they survive grey print."""

from collections.abc import Mapping

import numpy as np

from plumbmap.codes import DRY, EXCLUDED, LIKELY, NORMAL, POSSIBLE, SURE

EXTENT = {POSSIBLE: "#7cc4ee", LIKELY: "#2f7fc6", SURE: "#0a2a66", NORMAL: "#4d8c84", EXCLUDED: "#b9b9b9"}
EXTENT_LABELS = {
    DRY: "Absent or dry",
    POSSIBLE: "Possible",
    LIKELY: "Likely",
    SURE: "Sure",
    NORMAL: "Normal water",
    EXCLUDED: "Excluded",
}
AFFECTED = "#d7301f"
"""Roads, buildings and places in the best estimate."""
MAYBE_AFFECTED = "#ffc733"
"""Those in the maximum extent only."""
ASSET = "#3a3a3a"
BOUNDARY = "#7b2d8e"
CASES = dict(enumerate(["#e8e8e8", "#7cc4ee", "#7a1a00", "#f2a541"]))
"""In the order of `metrics.pixels.CASES`."""
CASES_KEY = (
    "Grey: accurate, certain. Blue: accurate, uncertain. Brown: inaccurate, certain. Orange: inaccurate, uncertain."
)
STATUS = {
    "moved": "#00b3e6",
    "unchanged": "#009e73",
    "no evidence": "#e040fb",
    "at limit": "#e0002b",
    "outside image": "#999999",
    "locked": "#3d3dcc",
    "edited": "#7cd100",
    "rejected": "#6b3410",
}
BEFORE = "#ff9d00"
AFTER = "#00e0ff"
UNSEEN = STATUS["no evidence"]
MISSING = "#fff200"
MOST_SAMPLED = 200_000


def rgb(colour: str) -> tuple[int, int, int]:
    """The bytes of ``#rrggbb``."""
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue


def colour_table(colours: Mapping[int, str]) -> dict[int, tuple[int, int, int, int]]:
    """A raster's palette, in which 0 is transparent unless it has a colour."""
    return {0: (255, 255, 255, 0)} | {code: (*rgb(colour), 255) for code, colour in colours.items()}


def stretched(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """From 0 to 1 between the two ``limits``; NaN stays."""
    low, high = limits
    shares = np.subtract(values, low, dtype=np.result_type(values, np.float32))
    shares /= max(float(high - low), 1e-12)
    return np.clip(shares, 0, 1, out=shares)


def percentiles(values: np.ndarray) -> np.ndarray:
    """The 1st and the 99th of the finite values, from a sample if they are many."""
    sample = values.ravel()[:: values.size // MOST_SAMPLED + 1]
    finite = sample[np.isfinite(sample)]
    return np.percentile(finite, [1, 99]) if finite.size else np.array([0, 1])
