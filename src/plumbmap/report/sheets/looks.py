"""How the user's features are drawn: small and dark where spared, large and red or amber where affected."""

from dataclasses import dataclass

import numpy as np

from plumbmap.codes import LIKELY, POSSIBLE, SURE
from plumbmap.report.palette import AFFECTED, ASSET, BOUNDARY, MAYBE_AFFECTED
from plumbmap.report.sheets.inks import BLACK, BUILDING, WHITE
from plumbmap.report.sheets.page import Pen

OTHER, IN_MAXIMUM, IN_BEST = GRADES = range(3)
"""In the order of drawing."""
DOT = np.array([(0, 0), (0.01, 0)])
DASH = np.array([(-3, 0), (3, 0)])
MARKER_RADIUS_MM = 1.3
HALO = Pen(WHITE, 0.9, is_round=True)


@dataclass(frozen=True, eq=False)
class Look:
    """Pens, casing first, and the outline in millimetres that stands for a feature in the legend or at a point."""

    outline: np.ndarray
    pens: tuple[Pen, ...]


Looks = tuple[Look, ...]
"""One for each grade, or a single one for features that are not counted."""


def grades(states: np.ndarray) -> np.ndarray:
    """Codes of the extent as GRADES."""
    return np.select([np.isin(states, (LIKELY, SURE)), states == POSSIBLE], [IN_BEST, IN_MAXIMUM], OTHER)


def _regular(corners: int, first_deg: float) -> np.ndarray:
    """A closed outline with a radius of one."""
    angles = np.radians(first_deg) + np.linspace(0, 2 * np.pi, corners + 1)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _affected(outline: np.ndarray, core_mm: float) -> Looks:
    """Light in a dark casing, and dark in a light one: both show on any ground, and differ in grey print."""
    return (
        Look(outline, (Pen(BLACK, core_mm + 0.3, is_round=True), Pen(MAYBE_AFFECTED, core_mm, is_round=True))),
        Look(outline, (Pen(WHITE, core_mm + 0.6, is_round=True), Pen(AFFECTED, core_mm + 0.2, is_round=True))),
    )


def _markers(shape: np.ndarray) -> Looks:
    outline = MARKER_RADIUS_MM * shape
    return (
        Look(0.6 * outline, (HALO, Pen(None, fill=ASSET))),
        Look(outline, (HALO, Pen(BLACK, 0.2, MAYBE_AFFECTED, is_round=True))),
        Look(outline, (HALO, Pen(BLACK, 0.2, AFFECTED, is_round=True))),
    )


SQUARE = _regular(4, 45)
SHAPES = (_regular(16, 0), _regular(3, 90), SQUARE, _regular(4, 0))
MARKERS = [_markers(shape) for shape in SHAPES]
LANDMARKS = [(Look(0.9 * shape, (HALO, Pen(BLACK, 0.35, WHITE, is_round=True))),) for shape in SHAPES]
LINES = [(Look(DASH, (Pen(ASSET, 0.22, dashes=d),)), *_affected(DASH, 0.5)) for d in ((), (1.5, 0.6), (0.4, 0.5))]
DOTS = (Look(DOT, (Pen(BUILDING, 0.35, is_round=True),)), *_affected(DOT, 0.55))
FOOTPRINTS = (
    Look(SQUARE, (Pen(None, fill=BUILDING),)),
    Look(SQUARE, (Pen(BLACK, 0.15, MAYBE_AFFECTED, is_round=True),)),
    Look(SQUARE, (Pen(WHITE, 0.45, is_round=True), Pen(None, fill=AFFECTED))),
)
PLOTS = (Look(2 * SQUARE, (Pen(ASSET, 0.15),)), *_affected(2 * SQUARE, 0.2))
"""Polygons so large that filling them would hide the water."""
CASING = Pen(WHITE, 0.7, opacity=0.7)
ZONE = Look(DASH, (CASING, Pen(BOUNDARY, 0.35, dashes=(2.2, 0.7, 0.4, 0.7))))
BOUNDARIES = Look(DASH, (CASING, Pen(BOUNDARY, 0.3, dashes=(0.5, 0.7))))
"""Large polygons that are not counted."""
FOCUS = Look(DASH, (Pen(WHITE, 1.2, is_round=True), Pen(BOUNDARY, 0.75, dashes=(3, 1))))
"""The area that was asked for, or the zone of a zone's sheet."""
