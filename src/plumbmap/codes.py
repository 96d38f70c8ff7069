"""The codes of ``extent.tif``."""

from __future__ import annotations

DRY, POSSIBLE, LIKELY, SURE, NORMAL, EXCLUDED, NODATA = 0, 1, 2, 3, 4, 5, 255
