"""The fields that `refine` adds to the user's."""

import re

import geopandas as gpd

FIELDS = ("shift_mean", "shift_max", "sigma", "evidence", "status", "review_rank")
OPTIONAL_FIELDS = ("climb", "uphill", "drawn_upstream")
"""A measured ``width`` is not among these: it stays true, and may be wanted for ``--width-field``."""


def without_our_fields(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """A layer that an earlier run wrote, less the fields which that run added. Any other layer as it is.

    Ours come after the user's, and have a number where the user's had taken the name.
    """
    last = {re.sub(r"_\d+$", "", str(column)): column for column in frame.columns}
    if not set(FIELDS) <= last.keys():
        return frame
    columns = list(frame.columns)
    start = columns.index(last[FIELDS[0]])
    ours = [last[name] for name in (*FIELDS, *OPTIONAL_FIELDS) if name in last]
    return frame.drop(columns=[column for column in ours if columns.index(column) >= start])
