"""Bursts of one pass form a mosaic. Scenes of different passes do not: the first would hide the flood in the next."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import shapely

from plumbmap.errors import InputError
from plumbmap.notices import warn
from plumbmap.scenes.bands import POLARISATIONS
from plumbmap.scenes.sampling import spread
from plumbmap.scenes.source import Source
from plumbmap.scenes.times import Stamp, stamp_of

ONE_PASS = timedelta(minutes=30)
"""Sentinel-1 records for at most 25 minutes, and its next orbit comes 99 minutes later."""
BURST_OVERLAP = 0.3
"""Neighbouring bursts share less than this part of their ground."""
FEWEST_PIXELS = 64
SAME_SPECKLE = 0.45
"""Two copies of one recording differ by less than this share of what pixels two apart do, even after resampling."""
SAME_LEVEL_DB = 2.0
CHANGE_DB = 5.0
CHANGED_SHARE = 0.02
RUN_PX = 32
"""Means over so many pixels are all but free of speckle."""


def require_one_pass(sources: Sequence[Source]) -> list[str]:
    """Refuse radar of different passes on the same ground. Returns what was found, for the user."""
    radar = [source for source in sources if set(source.names) & set(POLARISATIONS)]
    if len(radar) < 2:
        return []
    stamps = [stamp_of(source) for source in radar]
    boxes = np.array([radar[0].grid.covering(source.grid).box for source in radar])
    notes = []
    for i, j in zip(*shapely.STRtree(boxes).query(boxes, "intersects")):
        shared = boxes[i].intersection(boxes[j]).area / max(min(boxes[i].area, boxes[j].area), 1)
        if i < j and shared > 0 and _meet_on_area(radar[i], radar[j]):
            notes.append(_compare(radar[i], radar[j], stamps[i], stamps[j], shared))
    own = sorted((stamp for stamp in stamps if stamp and stamp.is_own), key=lambda stamp: stamp.time)
    if own and _differ(own[0], own[-1]):
        warn("The image joins passes from %s to %s side by side, so the map is not of one moment.", own[0], own[-1])
    return [note for note in notes if note]


def _meet_on_area(first: Source, second: Source) -> bool:
    common = first.grid.covering(second.grid).overlap(first.grid.window)
    return first.area is None or bool(first.area.intersection(common.box).area)


def _compare(first: Source, second: Source, a: Stamp | None, b: Stamp | None, shared: float) -> str | None:
    same_day = False
    if a and b and a.is_own and b.is_own:
        if _differ(a, b):
            raise _refusal(first, second, f"they are dated {a} and {b}")
        if a.has_clock and b.has_clock and a.time != b.time:
            return "Overlapping radar files are one pass, going by their times."
        same_day = a.time.date() == b.time.date()
    name = next((name for name in POLARISATIONS if name in first.names and name in second.names), None)
    overlap = _overlap(first, second, name) if name else None
    if overlap is not None and _same_speckle(*overlap):
        return "Overlapping radar files are one pass, going by the values that they share."
    if a and b and _differ(a, b) and not same_day:
        raise _refusal(first, second, f"they or their folders are dated {a} and {b}")
    if overlap is None:
        return None
    # Neighbouring bursts see their common strip from other angles, so its speckle differs but not its brightness.
    if same_day and shared < BURST_OVERLAP and not _changed(*overlap):
        return "Overlapping radar files are one pass, going by their date and the values that they share."
    raise _refusal(first, second, "their values differ there")


def _differ(a: Stamp, b: Stamp) -> bool:
    if a.has_clock and b.has_clock:
        return abs(a.time - b.time) > ONE_PASS
    return a.time.date() != b.time.date()


def _refusal(first: Source, second: Source, reason: str) -> InputError:
    labels = [source.label for source in (first, second)]
    if labels[0] == labels[1] and first.file:
        labels = [first.place, second.place]
    return InputError(
        f"{labels[0]} and {labels[1]} cover the same ground but are not one pass: {reason}. In a mosaic one would hide "
        "the other. Give only the scene to be mapped; an earlier one belongs in --before, or in a run of its own whose "
        "folder is then the --normal-water. If they are bursts of one pass, keep their times in their names."
    )


def _overlap(first: Source, second: Source, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Both sources in squares of their common ground, on the coarser grid; None if they share too few values."""
    coarse, fine = sorted((first, second), key=lambda source: -source.grid.pixel_size)
    common = coarse.grid.covering(fine.grid).overlap(coarse.grid.window)
    if 0 in common.shape:
        return None
    for across in (3, 10):
        grids = [coarse.grid.part(window) for window in spread(common, across, area=coarse.area)]
        a, b = (np.stack([side.read(grid)[side.names.index(name)] for grid in grids]) for side in (coarse, fine))
        both = np.isfinite(a) & np.isfinite(b)
        if both.sum() >= FEWEST_PIXELS:
            return np.where(both, a, np.nan), np.where(both, b, np.nan)
    return None


def _same_speckle(a: np.ndarray, b: np.ndarray) -> bool:
    level = np.nanmedian(a - b)
    mismatch = np.nanmean(np.abs(a - b - level))
    steps = np.abs(np.concatenate([(x[:, :, 2:] - x[:, :, :-2]).ravel() for x in (a, b, a.mT, b.mT)]))
    speckle = np.nanmean(steps) if np.isfinite(steps).any() else 0.0
    return bool(abs(level) < SAME_LEVEL_DB and mismatch <= SAME_SPECKLE * speckle and not _changed(a, b))


def _changed(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether some ground is much darker in one than in the other."""
    difference = (a - b)[np.isfinite(a)]
    runs = difference[: len(difference) // RUN_PX * RUN_PX].reshape(-1, RUN_PX).mean(axis=1)
    return bool((np.abs(runs) > CHANGE_DB).mean() > CHANGED_SHARE or abs(np.median(runs)) > SAME_LEVEL_DB)
