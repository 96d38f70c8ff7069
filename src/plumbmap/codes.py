"""The codes of ``extent.tif``, and the three nested extents that they make."""

DRY = 0
POSSIBLE = 1
LIKELY = 2
SURE = 3
NORMAL = 4
"""Normal water."""
EXCLUDED = 5
NODATA = 255
"""Of every layer."""

EXTENTS = {"minimum": SURE, "best": LIKELY, "maximum": POSSIBLE}
"""Each extent holds the codes from this one up to SURE."""
