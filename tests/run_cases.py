"""Small runs in a folder of their own."""

from pathlib import Path

import geopandas as gpd
import pytest
import shapely
from common import CRS, PLACE

import plumbmap
from plumbmap.inference.mapper import Mapper

VRT = """<VRTDataset rasterXSize="64" rasterYSize="64"><SRS>EPSG:32617</SRS>
<GeoTransform>540000, 10, 0, 3950000, 0, -10</GeoTransform>
<VRTRasterBand dataType="Float32" band="1"><Description>VV</Description><SimpleSource>
<SourceFilename relativeToVRT="1">{}</SourceFilename><SourceBand>1</SourceBand>
</SimpleSource></VRTRasterBand></VRTDataset>"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiles(monkeypatch):
    """The windows that have been predicted. Those whose number is in ``failing`` raise the error given there."""

    class Predicted(list):
        failing = {}  # noqa: RUF012

    predicted = Predicted()
    predict = Mapper.__call__

    def counted(mapper, windows):
        if error := predicted.failing.pop(len(predicted), None):
            raise error
        predicted.append((mapper.given.label, windows))
        return predict(mapper, windows)

    monkeypatch.setattr(Mapper, "__call__", counted)
    return predicted


def flood(*arguments, **options):
    return plumbmap.flood(*arguments, **{"products": False, "workers": 1} | options)


def strip(left, right):
    return gpd.GeoSeries([shapely.box(*(PLACE @ (left, 64)), *(PLACE @ (right, 0)))], crs=CRS)


def two_layers():
    strip(0, 16).to_file("areas.gpkg", layer="west")
    strip(48, 64).to_file("areas.gpkg", layer="east")


def table_of(*names):
    Path("table.csv").write_text("\n".join(["image", *(f"{name}.tif" for name in names)]))
    return "table.csv"
