"""Bytes, listings and errors of GDAL's virtual file system, which rasterio does not expose.

Every request goes through the GDAL that rasterio has loaded, so one set of credentials and retries serves all.
"""

import ctypes
import hashlib
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import rasterio
import rasterio._base

from plumbmap.addresses import holder, is_remote, public
from plumbmap.errors import InputError
from plumbmap.tokens import kept_from_logs, linked, scrubbed

PATIENCE = {"GDAL_HTTP_LOW_SPEED_TIME": 120, "GDAL_HTTP_LOW_SPEED_LIMIT": 1}
"""Seconds, and bytes a second. GDAL itself would wait for a silent server for ever."""
PROBE_BYTES = 2**14
"""What GDAL fetches at the least."""
CHUNK_BYTES = 2**20
REFUSAL = re.compile(r"HTTP response code\D*(?!408|429)4\d\d")
PASSING_ERRORS = (2, 5)
"""VSIE_HttpError and VSIE_AWSError of cpl_vsi_error.h. A missing or forbidden object has a number of its own."""
LOST_BYTES = re.compile(r"IO error|Can ?not read|Failed to read|Read error|Seek error")
"""What libtiff says, and may then carry on without the tag or the mask that it was reading."""
NO_RANGES = "Range downloading not supported"
AGAIN = (
    "Give the same command again, with a fresh token if it has expired: finished work is kept. "
    "If it always fails in the same place, the file is damaged."
)

_ErrorHandler = ctypes.CFUNCTYPE(None, c_int, c_int, c_char_p)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "CPLPopErrorHandler": (None,),
    "CPLPushErrorHandler": (None, _ErrorHandler),
    "CSLDestroy": (None, POINTER(c_char_p)),
    "VSICurlClearCache": (None,),
    "VSICurlPartialClearCache": (None, c_char_p),
    "VSIErrorReset": (None,),
    "VSIFCloseL": (c_int, c_void_p),
    "VSIFOpenExL": (c_void_p, c_char_p, c_char_p, c_int),
    "VSIFReadL": (c_size_t, c_void_p, c_size_t, c_size_t, c_void_p),
    "VSIFSeekL": (c_int, c_void_p, c_uint64, c_int),
    "VSIFTellL": (c_uint64, c_void_p),
    "VSIGetFileMetadata": (POINTER(c_char_p), c_char_p, c_char_p, c_void_p),
    "VSIGetLastErrorMsg": (c_char_p,),
    "VSIGetLastErrorNo": (c_int,),
    "VSIReadDir": (POINTER(c_char_p), c_char_p),
}


class MissingError(InputError):
    """There is no such object, or none that these credentials may see."""


@cache
def _gdal() -> ctypes.CDLL:
    if sys.platform == "win32":
        bundled = (Path(rasterio.__file__).parents[1] / "rasterio.libs").glob("gdal*.dll")
        library = ctypes.CDLL(str(next(bundled, "gdal")))
    else:
        library = ctypes.CDLL(rasterio._base.__file__)  # which leads to the symbols of the GDAL that it links
    for name, (result, *arguments) in _SIGNATURES.items():
        getattr(library, name).restype = result
        getattr(library, name).argtypes = arguments
    return library


def interrupted(name: str, cause: object) -> ConnectionError:
    """The error for a transfer that failed. GDAL would remember the failure, so it is made to forget."""
    forget(name)
    return ConnectionError(f"Reading {public(name)} failed: {scrubbed(str(cause), name).rstrip('.')}. {AGAIN}")


def forget(name: str) -> None:
    """Drop what GDAL has cached of an object, of the zip that holds it, or of those that a VRT refers to."""
    for address in [name] if is_remote(name) else linked(name):
        _gdal().VSICurlPartialClearCache(holder(address).encode())


@contextmanager
def session(name: str, *, sidecars: bool = False) -> Iterator[None]:
    """GDAL set up to read ``name``. A transfer that fails raises, even where GDAL would carry on."""
    options: dict[str, object] = {
        key: value for key, value in PATIENCE.items() if rasterio.env.get_gdal_config(key) is None
    }
    if not sidecars:
        options["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
    messages: list[str] = []
    handler = _ErrorHandler(lambda level, number, text: messages.append(text.decode(errors="replace")))
    with kept_from_logs(name), rasterio.Env(**options):
        _gdal().CPLPushErrorHandler(handler)
        try:
            yield
        except InputError, ConnectionError:  # of which the messages may tell the true cause
            _require_no_loss(name, messages)
            raise
        finally:
            _gdal().CPLPopErrorHandler()
    _require_no_loss(name, messages)


def _require_no_loss(name: str, messages: list[str]) -> None:
    if any(NO_RANGES in message for message in messages):
        raise InputError(f"The server of {public(name)} does not serve parts of a file. Download it first.") from None
    lost = next(filter(LOST_BYTES.search, messages), None)
    if lost and is_remote(name):
        raise interrupted(name, lost) from None


class _File(io.RawIOBase):
    """A file that GDAL has opened. It ends early without a word if the connection drops."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        target = (ctypes.c_char * len(buffer)).from_buffer(buffer)
        return _gdal().VSIFReadL(target, 1, len(buffer), self.handle)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        _gdal().VSIFSeekL(self.handle, 0, whence)  # GDAL's offsets have no sign
        position = _gdal().VSIFTellL(self.handle) + offset
        if position < 0:
            raise OSError("The file is too short.")
        _gdal().VSIFSeekL(self.handle, position, io.SEEK_SET)
        return position


@contextmanager
def open_file(name: str) -> Iterator[io.RawIOBase]:
    """The bytes of an object. Raises `MissingError` if it is refused, and ConnectionError if there is no answer."""
    with session(name):
        _gdal().VSIErrorReset()
        handle = _gdal().VSIFOpenExL(name.encode(), b"rb", True)
        if not handle:
            raise _failure(name)
        try:
            yield _File(handle)
        finally:
            _gdal().VSIFCloseL(handle)


def _failure(name: str) -> Exception:
    cause = _gdal().VSIGetLastErrorMsg().decode(errors="replace")
    if _gdal().VSIGetLastErrorNo() in PASSING_ERRORS and not REFUSAL.search(cause):
        return interrupted(name, cause)
    if not is_remote(name):
        return MissingError(f"{public(name)} does not exist.")
    return MissingError(
        f"Cannot open {public(name)}: {scrubbed(cause, name).rstrip('.') or 'there is no such file'}. "
        "Check the address, and that its token or GDAL's credentials are still valid."
    )


def exists(name: str) -> bool:
    """Whether an object can be opened. No answer is not taken for a no."""
    forget(name)
    try:
        with open_file(name):
            return True
    except MissingError:
        return False


def listing(folder: str) -> list[str]:
    """The names in a folder, where the server lists them."""
    with session(folder, sidecars=True):
        return sorted(_strings(_gdal().VSIReadDir(folder.encode())))


def document(name: str, most_bytes: int) -> bytes:
    """The start of an object, in one request. This also suits a service that makes its reply when it is asked."""
    if name.startswith("/vsicurl/"):
        # Each stream leaves its start in a cache that only this clears, where a later stream would find it.
        _gdal().VSICurlClearCache()
        try:
            return _start_of(name.replace("/vsicurl/", "/vsicurl_streaming/", 1), most_bytes)
        except MissingError:  # a stream does not say why
            pass
    forget(name)
    return _start_of(name, most_bytes)


def _start_of(name: str, most_bytes: int) -> bytes:
    content = bytearray()
    with open_file(name) as file:
        while len(content) < most_bytes and (chunk := file.read(min(CHUNK_BYTES, most_bytes - len(content)))):
            content += chunk
    return bytes(content)


def version(name: str) -> str:
    """A text that changes when the object does, and not with its token."""
    name = holder(name)
    forget(name)
    with open_file(name) as file:
        size = file.seek(0, io.SEEK_END)
        pairs = (line.partition("=") for line in _strings(_gdal().VSIGetFileMetadata(name.encode(), b"HEADERS", None)))
        headers = {key.lower(): value for key, _, value in pairs}
        stamp = headers.get("etag") or headers.get("last-modified")
        digest = hashlib.sha256()
        for start in (0,) if stamp else (0, size // 2):
            file.seek(start)
            probe = file.read(PROBE_BYTES) or b""
            if len(probe) < min(PROBE_BYTES, size - start):
                raise interrupted(name, "the reply was cut short")
            digest.update(probe)
    return f"{size} {stamp} {digest.hexdigest()}"


def _strings(array: Any) -> list[str]:
    """A list of texts that GDAL has made, which is then freed."""
    texts: list[str] = []
    while array and array[len(texts)] is not None:
        texts.append(array[len(texts)].decode(errors="replace"))
    _gdal().CSLDestroy(array)
    return texts
