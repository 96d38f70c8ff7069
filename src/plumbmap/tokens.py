"""Keeping the tokens of an address out of what GDAL says, which may quote any tail of it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from urllib.parse import unquote
from xml.sax.saxutils import unescape

from plumbmap.addresses import file_name, is_address, is_remote, public, redacted, suffix

QUERY_IN_TEXT = re.compile(r"\?[^\s'\"}]+|[^\s'\"=]*&\w+=[^\s'\"}]*")
"""For addresses that are not known here, such as those that a server redirects to."""
VRT_SOURCE = re.compile(r"<Source(?:Filename|Dataset)[^>]*>([^<]*)<")

_being_read: ContextVar[str] = ContextVar("being_read", default="")


def scrubbed(text: str, name: str) -> str:
    """GDAL's ``text`` about the raster ``name``, without tokens."""
    for address in [name, *linked(name)]:
        text = _without(address, text)
    return QUERY_IN_TEXT.sub("", redacted(text))


def _without(name: str, text: str) -> str:
    for spelling in (name, unquote(name)):
        if "?" in spelling:
            text = text.replace(spelling, public(name))
            # GDAL takes all that follows the last slash for the file's name, though that slash be in the token.
            tail = spelling.rpartition("/")[2]
            text = text.replace(tail, file_name(name)) if tail else text
    return text


def linked(name: str) -> list[str]:
    """The remote rasters that a VRT on disk refers to."""
    if suffix(name) != ".vrt" or is_address(name) or not Path(name).is_file():
        return []
    sources = VRT_SOURCE.findall(Path(name).read_text(encoding="utf-8", errors="replace"))
    return [source for source in dict.fromkeys(map(unescape, sources)) if is_remote(source)]


@contextmanager
def kept_from_logs(name: str) -> Iterator[None]:
    """While the block reads ``name``, rasterio logs GDAL's messages without tokens."""
    _filter_rasterio()
    earlier = _being_read.set(name)
    try:
        yield
    finally:
        _being_read.reset(earlier)


@cache
def _filter_rasterio() -> None:
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == "rasterio":
            logging.getLogger(name).addFilter(_scrub)


def _scrub(record: logging.LogRecord) -> bool:
    if name := _being_read.get():
        record.msg = scrubbed(record.getMessage(), name)
        record.args = None
    return True
