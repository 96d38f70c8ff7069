"""Colours shared by rasters, styles, pages and printed maps. They differ in lightness, so they survive grey print."""

from __future__ import annotations

import numpy as np

EXTENT = {1: "#7cc4ee", 2: "#2f7fc6", 3: "#0a2a66", 4: "#4d8c84", 5: "#b9b9b9"}
EXTENT_LABELS = {0: "Absent or dry", 1: "Possible", 2: "Likely", 3: "Sure", 4: "Normal water", 5: "Excluded"}
CASES = {0: "#e8e8e8", 1: "#7cc4ee", 2: "#7a1a00", 3: "#f2a541"}
CASE_LABELS = ("accurate, certain", "accurate, uncertain", "inaccurate, certain", "inaccurate, uncertain")
STATUS = {
    "moved": "#00b3e6", "unchanged": "#009e73", "no evidence": "#e69f00", "at limit": "#d55e00",
    "outside image": "#999999", "locked": "#cc79a7",
}  # fmt: skip
BEFORE, AFTER = "#ff9d00", "#00e0ff"


def rgb(colour: str) -> tuple[int, int, int]:
    return int(colour[1:3], 16), int(colour[3:5], 16), int(colour[5:7], 16)


def colour_table(colours: dict[int, str]) -> dict[int, tuple[int, int, int, int]]:
    return {0: (255, 255, 255, 0)} | {code: (*rgb(colour), 255) for code, colour in colours.items()}


def stretched(values: np.ndarray, limits: np.ndarray | None = None) -> np.ndarray:
    """From 0 to 1 between the 1st and 99th percentile, or between ``limits``; NaN stays."""
    if limits is None:
        limits = percentiles(values)
    return np.clip((values - limits[0]) / max(limits[1] - limits[0], 1e-12), 0, 1)


def percentiles(values: np.ndarray) -> np.ndarray:
    some = values.ravel()[:: values.size // 200_000 + 1]
    return np.percentile(some[np.isfinite(some)], [1, 99]) if np.isfinite(some).any() else np.array([0, 1])
