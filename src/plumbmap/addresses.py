"""Names of rasters that are no plain paths: ``https://``, ``s3://`` and GDAL's ``/vsi``; and their tokens."""

import posixpath
import re
from pathlib import PurePath
from urllib.parse import quote, unquote, urljoin

SCHEMES = {
    "http": "/vsicurl/http://",
    "https": "/vsicurl/https://",
    "ftp": "/vsicurl/ftp://",
    "s3": "/vsis3/",
    "gs": "/vsigs/",
    "az": "/vsiaz/",
}
ZIP = "/vsizip/"

_SCHEME = rf"(?i:({'|'.join(SCHEMES)})):[/\\]+"  # a Path keeps only one of the two slashes
_NETWORK = r"/vsi(?:curl|s3|gs|az|adls|oss|swift|webhdfs|hdfs)(?:_streaming)?[/?]"
_LOCAL = r"/vsi(?:zip|gzip|tar|7z|rar|mem|subfile|sparse|cached)[/?]"
_OPTIONS = re.compile(r"/vsicurl(?:_streaming)?/?\?(?:[^}]*?&)?url=([^&}]*)[^}]*")
_USER = re.compile(rf"({_SCHEME})(?:[^/:@]*:(?!\d+/)[^@]*@)?(?:[^/?]*@)?")
_QUERY = re.compile(r"\?[^}]*")
_IN_TEXT = re.compile(rf"(?:\b{_SCHEME}|{_NETWORK}|{_LOCAL})\S*?(?=[.,;:)'\"`]*(?:\s|$))")
_IN_ZIP = re.compile(ZIP + r"(?:\{(.*)\}|(.*?\.zip))/(.*)", re.IGNORECASE)
_PART = re.compile(r"(.*)::([^/\]?&=]+)")


def is_address(source: object) -> bool:
    """Whether a source is an address or one of GDAL's virtual paths."""
    return isinstance(source, str | PurePath) and bool(re.match(f"{_SCHEME}|{_NETWORK}|{_LOCAL}", str(source)))


def is_remote(name: str) -> bool:
    """Whether reading what GDAL calls ``name`` takes the network."""
    return bool(re.search(_NETWORK, name))


def split_part(address: str | PurePath) -> tuple[str, str | None]:
    """GDAL's name for ``ADDRESS`` or ``ADDRESS::PART``, and the part."""
    found = _PART.fullmatch(str(address))
    return (gdal_name(found[1]), found[2]) if found else (gdal_name(str(address)), None)


def gdal_name(address: str) -> str:
    """What GDAL calls an address. Anything else is returned as it is."""
    scheme = re.match(_SCHEME, address)
    if not scheme:
        return address
    name = SCHEMES[scheme[1].lower()] + address[scheme.end() :]
    return name.partition("#")[0].replace(" ", "%20") if name.startswith("/vsicurl/") else name


def public(address: str | PurePath) -> str:
    """An address that may be shown and stored: without its query, user, password or ``/vsicurl?`` options."""
    name, part = split_part(address)
    name = _OPTIONS.sub(lambda found: gdal_name(unquote(found[1])), name)
    name = _QUERY.sub("", _USER.sub(r"\1", name))
    for scheme, prefix in SCHEMES.items():
        if name.startswith(prefix):
            name = f"{scheme}://{name.removeprefix(prefix)}"
    return f"{name}::{part}" if part else name


def has_token(address: str | PurePath) -> bool:
    """Whether `public` leaves anything out."""
    return split_part(public(address)) != split_part(address)


def redacted(text: str) -> str:
    """A message with every address in it made `public`."""
    return _IN_TEXT.sub(lambda found: public(found[0]) if has_token(found[0]) else found[0], text)


def readable(name: str) -> str:
    """A path or an address as a path in which to look for names and dates."""
    if not re.search(_NETWORK, name):
        return name.replace("\\", "/")
    shown = public(name)
    return unquote(shown) if "/vsicurl" in name else shown


def file_name(name: str) -> str:
    """The last part of a path or an address."""
    return posixpath.basename(readable(name).rstrip("/"))


def suffix(name: str) -> str:
    """The ending of `file_name`, in lower case."""
    return posixpath.splitext(file_name(name))[1].lower()


def in_zip(archive: str, member: str) -> str:
    """GDAL's name for a member of a zip. Braces set off an address, which may end in a query."""
    return f"{ZIP}{{{archive}}}/{member}" if is_address(archive) else f"{ZIP}{archive}/{member}"


def out_of_zip(name: str) -> tuple[str, str] | None:
    """The zip and the member that one of GDAL's names stands for, if it does."""
    found = _IN_ZIP.fullmatch(name)
    return (found[1] or found[2], found[3]) if found else None


def holder(name: str) -> str:
    """The zip that holds a raster, or else the raster itself."""
    return (out_of_zip(name) or (name,))[0]


def joined(name: str, href: str, *, with_query: bool = True) -> str:
    """GDAL's name for a relative link from the file ``name``. It keeps the user, options and query of ``name``."""
    if options := _OPTIONS.fullmatch(name):
        url = joined(gdal_name(unquote(options[1])), href, with_query=with_query).removeprefix("/vsicurl/")
        return name[: options.start(1)] + quote(url, safe="") + name[options.end(1) :]
    if not name.startswith("/vsicurl/"):
        return posixpath.join(posixpath.dirname(name), href) if ".." not in href else _without_dots(name, href)
    base, mark, query = name.removeprefix("/vsicurl/").partition("?")
    url = urljoin(base, href)
    is_same_host = url.split("/")[2:3] == base.split("/")[2:3]
    return gdal_name(url + mark + query if with_query and is_same_host and "?" not in url else url)


def _without_dots(name: str, href: str) -> str:
    """Buckets and zips know no ``..``. Only the link's own steps are taken, since a name may hold two slashes."""
    folder = posixpath.dirname(name)
    href = posixpath.normpath(href)
    while href.startswith("../"):
        folder = posixpath.dirname(folder)
        href = href.removeprefix("../")
    return posixpath.join(folder, href)
