"""When a source was acquired, from its tags, its name or the folders above it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from plumbmap.scenes.source import Source

TIME_TAGS = ("zero_doppler_start_time", "acquisition_time", "acquisition_start_time", "start_datetime", "datetime")
DATE = r"(?<!\d)((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)"
WITH_CLOCK = re.compile(DATE + r"[Tt ](\d\d)[-_:]?(\d\d)[-_:]?(\d\d)")
WITHOUT_CLOCK = re.compile(DATE + r"(?!\d)")
PRODUCT_FOLDER = re.compile(r"S1[A-D]_|OPERA_")
FOLDERS_ABOVE = 4
"""Enough for YEAR/MONTH/DAY/PRODUCT."""


@dataclass(frozen=True)
class Stamp:
    """A time of acquisition, which is midnight if only the day is known."""

    time: datetime
    has_clock: bool
    is_own: bool
    """From the raster or its product. Any other folder may as well be named after the day of a download."""

    def __str__(self) -> str:
        return self.time.strftime("%Y-%m-%d %H:%M" if self.has_clock else "%Y-%m-%d")


def stamp_of(source: Source) -> Stamp | None:
    """The first time that is found: in the tags, the name, a product's folder, or any other folder."""
    folders = source.place.split("/")[-FOLDERS_ABOVE - 1 : -1]
    own = [*(source.tags.get(key, "") for key in TIME_TAGS), source.label, *filter(PRODUCT_FOLDER.match, folders)]
    others = [*reversed(folders), "/".join(folders)]
    for texts in (own, others):
        for pattern in (WITH_CLOCK, WITHOUT_CLOCK):
            time = _first_time(pattern, " | ".join(texts))
            if time:
                return Stamp(time, has_clock=pattern is WITH_CLOCK, is_own=texts is own)
    return None


def acquired(source: Source) -> datetime | None:
    """The time of acquisition, if it is known to the second."""
    stamp = stamp_of(source)
    return stamp.time if stamp and stamp.has_clock and stamp.is_own else None


def _first_time(pattern: re.Pattern[str], text: str) -> datetime | None:
    for parts in pattern.findall(text):
        try:
            return datetime.strptime("".join(parts).ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        except ValueError:  # some other number
            continue
    return None
