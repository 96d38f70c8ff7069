"""Every colour of the printed maps. No two symbols differ by hue alone: lightness, pattern or casing differs too."""

from plumbmap.codes import LIKELY, POSSIBLE, SURE
from plumbmap.report import palette
from plumbmap.report.drawing import INK

WHITE = "#ffffff"
BLACK = "#000000"
PATTERN = "#6c6c6c"
BUILDING = "#787878"
DETAIL = "#909090"
"""Of roads and buildings too many to draw one by one."""
NORMAL_WATER = "#8fd0c4"
SOME_DOUBT = "#fdf0a6"
MUCH_DOUBT = "#f5a04e"
WARNING = "#a33400"
GROUND = "#e4e4e4"
GROUND_GREYS = range(208, 252, 4)
"""The image is kept pale, so that even in grey print all water is darker than the darkest ground."""
INKS = (
    INK,
    *(palette.EXTENT[code] for code in (POSSIBLE, LIKELY, SURE)),
    palette.AFFECTED,
    palette.MAYBE_AFFECTED,
    palette.BOUNDARY,
    NORMAL_WATER,
    SOME_DOUBT,
    MUCH_DOUBT,
    WARNING,
)
"""All but the greys."""
