"""Repeating a run from its record."""

import shutil

import pytest
from brief import small_radar
from run_cases import flood, strip, two_layers
from run_cases import here as here

import plumbmap
from plumbmap import InputError
from plumbmap.models.packaged import STARTER
from plumbmap.runs.repeat import EarlierRun
from plumbmap.settings import RefineSettings


def test_run_json_repeats_a_flood_from_another_folder(tmp_path, monkeypatch):
    two_layers()
    strip(0, 32).to_file("zones.geojson")
    shutil.copy(STARTER, "own.safetensors")
    image = small_radar(tmp_path / "radar.tif")
    areas = {"normal_water": "areas.gpkg::west", "exclude": "areas.gpkg::east"}
    first = flood(image, "first", model="own.safetensors", certainty=0.95, **areas)
    assert (first.extent[:, :16] == 4).all() and (first.extent[:, 48:] == 5).all()
    monkeypatch.chdir(first.folder.resolve())
    again = plumbmap.flood(image, settings="run.json")
    assert again.run["inputs"] == first.run["inputs"] and again.run["settings"] == first.run["settings"]
    assert (again.extent == plumbmap.Prediction.open(".").extent).all()
    assert not (plumbmap.flood(image, settings=".", exclude="").extent == 5).any()
    with pytest.raises(InputError, match="Use flood"):
        plumbmap.predict(image, settings=first.run)


def test_a_record_of_0_1_0_brings_its_model_and_files(tmp_path):
    two_layers()
    areas = str(tmp_path / "areas.gpkg")
    packaged = r"C:\venv\Lib\site-packages\plumbmap\starter\water.safetensors"
    record = {
        "inputs": {"model": [packaged], "zones": [areas], "withhold": [areas]},
        "settings": {"withhold": "../data/areas.gpkg::west"},
    }
    earlier = EarlierRun.read(record)
    assert earlier.input("model", None) == "starter"
    assert earlier.input("zones", None) == areas
    assert earlier.input("zones", "other.gpkg") == "other.gpkg"
    assert RefineSettings.resolve(earlier.settings, {}).withhold == f"{areas}::west"


def test_run_json_brings_predicts_model_and_zones(monkeypatch):
    strip(0, 32).to_file("zones.gpkg")
    record = {"inputs": {"model": [str(STARTER)], "zones": ["zones.gpkg"]}, "settings": {}}
    monkeypatch.setattr("plumbmap.api.job.Job.run", lambda job, *_: job)
    job = plumbmap.predict("radar.tif", settings=record)
    assert job.inputs == {"model": STARTER, "zones": "zones.gpkg", "exclude": None, "area": None}


@pytest.mark.parametrize(("source", "message"), [("in memory", "in memory"), ("gone.gpkg", "does not exist")])
@pytest.mark.parametrize(
    ("command", "role"), [("flood", "normal_water"), ("refine", "model"), ("train", "val"), ("train", "model")]
)
def test_a_run_is_not_repeated_without_an_input_that_it_had(command, role, source, message):
    with pytest.raises(InputError, match=f"{message}.*Give --{role.replace('_', '-')} again"):
        getattr(plumbmap, command)("a.tif", "b", settings={"inputs": {role: [source]}, "settings": {}})
