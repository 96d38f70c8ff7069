"""The plugin, from its zip, in a QGIS with no window."""

import json
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from brief import small_radar
from made_runs import STREETS, layer, made_run

import plumbmap
from plumbmap.report import palette

QGIS_PYTHON = "/usr/bin/python3"
BUILD = Path(__file__).parents[1] / "qgis_plugin" / "build.py"


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return tmp_path_factory.mktemp("qgis")


@pytest.fixture(scope="module")
def seen(here):
    if not Path(QGIS_PYTHON).exists() or subprocess.run([QGIS_PYTHON, "-c", "import qgis"]).returncode:
        pytest.skip("needs python3-qgis")
    archive = runpy.run_path(str(BUILD))["build"](here)
    for name in ("other", "streets"):
        layer(STREETS[: 6 if name == "streets" else 1]).to_file(here / "town.gpkg", layer=name)
    run = made_run(here / "made", layer(STREETS))
    command = here / "plumbmap"
    source = shlex.quote(str(Path(plumbmap.__file__).parents[1]))
    command.write_text(f'#!/bin/sh\nPYTHONPATH={source} exec {shlex.quote(sys.executable)} -m plumbmap "$@"\n')
    command.chmod(0o755)
    files = [archive, command, here / "made.tif", here / "town.gpkg", small_radar(here / "radar.tif"), run.folder]
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(here), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    script = Path(__file__).with_name("in_qgis.py")
    done = subprocess.run([QGIS_PYTHON, script, *files], cwd=here, env=environment, capture_output=True, text=True)
    assert (here / "seen.json").exists(), done.stderr
    return json.loads((here / "seen.json").read_text())


def test_every_setting_is_a_parameter(seen):
    for name, parameters in seen["parameters"].items():
        settings = getattr(plumbmap, f"{name.capitalize()}Settings").model_fields
        assert {setting.upper() for setting in settings} - {"LAYER"} <= set(parameters)
    assert sorted(seen["parameters"]) == ["apply", "flood", "refine", "review"] and seen["unloaded"]


def test_refine_gets_only_what_was_changed_shows_progress_and_loads_styled_layers(seen, here):
    result = plumbmap.RefineResult.open(here / "refine")
    assert len(result.refined) == 6 and result.run["settings"]["max_shift"] == 9.5
    assert "--steps=2" in seen["refine"]["log"][0] and "--shape" not in seen["refine"]["log"][0]
    assert seen["refine"]["progress"]
    assert seen["refine"]["layers"] == {
        "refined": "categorizedSymbol",
        "band": "singleSymbol",
        "original": "singleSymbol",
    }
    assert Path(seen["refine"]["results"]["REPORT"]).exists()
    assert len({*palette.STATUS.values(), palette.BEFORE}) == len(palette.STATUS) + 1


def test_review_takes_unsaved_edits_and_apply_a_filtered_layer(seen, here):
    assert plumbmap.RefineResult.open(here / "review").summary["decisions"] == {"edited": 1, "undecided": 5}
    assert seen["review"]["layers"]["refined"] == "categorizedSymbol"
    assert plumbmap.ApplyResult.open(here / "apply").summary["moved"] == 2
    assert list(seen["apply"]["layers"]) == ["moved"] and (here / "apply" / "moved.geojson").exists()


def test_flood_loads_styled_rasters_and_the_affected_assets(seen, here):
    assert seen["flood"]["layers"] == {
        "extent": "paletted",
        "confidence": "singlebandpseudocolor",
        "affected my_homes": "categorizedSymbol",
        "affected streets": "categorizedSymbol",
    }
    assert {"AREA", "BEFORE", "DEM", "LANDMARKS"} <= set(seen["parameters"]["flood"])
    assert "my_homes,total,count" in Path(seen["flood"]["results"]["EXPOSURE"]).read_text("utf-8")
    assert plumbmap.Result.open(here / "flood").run["settings"]["title"] == "-Đà Nẵng"


@pytest.mark.parametrize(
    ("case", "message"), [("missing", "pip install"), ("wrong", "names the feature '99'"), ("cancelled", "Cancelled")]
)
def test_a_run_that_cannot_finish_says_why_and_loads_nothing(seen, here, case, message):
    assert message in "\n".join(seen[case]["log"])
    assert not seen[case]["layers"] and not (here / case / "run.json").exists()
