"""Telling a file that was cut short. GDAL's Arrow stream ends in silence where it cannot read on."""

import json
import zipfile
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio

from plumbmap.errors import InputError

SHAPEFILE = "ESRI Shapefile"
LOOSE_COUNTS = (SHAPEFILE, "GPKG")
"""A shapefile's count includes deleted records, and a GeoPackage's is a cache that other programs leave stale."""
SHP_LENGTH = slice(24, 28)
"""The bytes of a .shp file that hold its length, in 16-bit words."""


def require_complete(path: Path, dataset: str, info: Mapping[str, Any], rows: int) -> np.ndarray | None:
    """Refuse a layer of which only ``rows`` could be read. Gives the feature ids if they had to be read for that."""
    if info["driver"] == SHAPEFILE:
        _require_whole_shp(path, info["layer_name"])
    if info["driver"] == "GeoJSONSeq" and path.suffix.lower() != ".zip":
        _require_whole_last_line(path)
    if rows == info["features"]:
        return None
    # Reading feature by feature raises the errors that the stream hides.
    _, ids, _, _ = pyogrio.raw.read(dataset, layer=info["layer_name"], read_geometry=False, return_fids=True)
    declared = len(ids) if info["driver"] in LOOSE_COUNTS else max(info["features"], len(ids))
    if rows < declared:
        raise _cut_short(path, f"{rows:,} of its {declared:,} features can be read")
    return ids


def require_last_feature(path: Path, dataset: str, info: Mapping[str, Any]) -> None:
    """The same for a layer that is read only in part. A GeoPackage that is cut short does not open at all."""
    if info["driver"] == SHAPEFILE:
        _require_whole_shp(path, info["layer_name"])
    if info["driver"] != "GPKG":
        pyogrio.raw.read(dataset, layer=info["layer_name"], skip_features=info["features"] - 1)


def _cut_short(path: Path, evidence: str) -> InputError:
    return InputError(f"{path.name} is cut short or damaged: {evidence}. Download or export it again.")


def _require_whole_shp(path: Path, layer: str) -> None:
    """GDAL gives every row of a short .shp file, those past its end without a geometry."""
    for header, size in _shp_files(path, layer):
        declared = 2 * int.from_bytes(header[SHP_LENGTH], "big")
        if size < declared:
            raise _cut_short(path, f"{layer}.shp has {size:,} of its {declared:,} bytes")


def _shp_files(path: Path, layer: str) -> Iterator[tuple[bytes, int]]:
    """The start and the size of the layer's .shp file, in an archive, in a folder or beside ``path``."""
    names = (f"{layer}.shp", f"{layer}.SHP")
    if path.suffix.lower() in (".zip", ".shz"):
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if Path(member.filename).name in names:
                    with archive.open(member) as packed:
                        yield packed.read(SHP_LENGTH.stop), member.file_size
        return
    folder = path if path.is_dir() else path.parent
    for name in names:
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                yield file.read(SHP_LENGTH.stop), (folder / name).stat().st_size


def _require_whole_last_line(path: Path) -> None:
    """GeoJSON lines declare no count, and GDAL skips a record that it cannot parse."""
    with path.open("rb") as file:
        # A record of RFC 8142 starts with a separator and may span lines.
        if file.peek(1).startswith(b"\x1e"):
            last = file.read().rpartition(b"\x1e")[2]
        else:
            (last,) = deque((line for line in file if line.strip()), maxlen=1)
    try:
        json.loads(last)
    except ValueError as error:
        raise _cut_short(path, "its last feature is incomplete") from error
