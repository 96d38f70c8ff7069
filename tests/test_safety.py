"""Nothing is lost, and nothing looks complete that is not."""

import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from brief import small_radar
from common import cli, command
from hypothesis import given, settings
from hypothesis import strategies as st

import plumbmap
from plumbmap import InputError, Model, synthetic
from plumbmap.api.results import Prediction, RefineResult
from plumbmap.models.packaged import STARTER
from plumbmap.runs.repeat import EarlierRun
from plumbmap.settings import PredictSettings, RefineSettings, TrainSettings

VERSION_1 = Path(__file__).parent / "formats" / "1"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4), st.lists, max_leaves=3
)


@pytest.fixture(scope="module")
def labels(streams, folder):
    streams.labels.to_file(folder / "labels.gpkg")
    return folder / "labels.gpkg"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def kill_once(pattern, out, *words):
    with subprocess.Popen(command(*words, "-o", out), stderr=subprocess.DEVNULL) as process:
        while not any(out.glob(f".partial/work/{pattern}")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()


def test_help_and_import_load_neither_torch_nor_gdal():
    code = (
        "import sys, plumbmap.cli; plumbmap.cli.app(['refine', '--help'], standalone_mode=False); print(*sys.modules)"
    )
    code = "import plumbmap; plumbmap.RefineSettings(); " + code
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--max-shift" in words and not {"torch", "rasterio", "pyogrio"} & set(words)


def test_a_wrong_path_is_one_message_and_leaves_nothing(image, tmp_path):
    done = cli("refine", image, "nowhere.gpkg", "-o", tmp_path / "out")
    assert (done.returncode, done.stderr) == (2, "Error: nowhere.gpkg does not exist.\n")
    assert not (tmp_path / "out").exists()


def test_inspect_shows_what_would_be_done(image, labels, refined):
    found = plumbmap.inspect(image, labels, max_shift=12)
    assert found["image"]["bands"]["elevation"].startswith("terrain") and found["labels"]["on_the_image"] == 26
    assert found["refine"]["stations"] == refined.summary["stations"]


def test_overwriting_is_asked_for_and_spares_other_files(radar, flooded, tmp_path):
    out = Path(shutil.copytree(flooded.folder, tmp_path / "out"))
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        plumbmap.predict(radar, "starter", out)
    with pytest.raises(InputError, match="is an input"):
        plumbmap.flood(radar, out, normal_water=out, overwrite=True)
    assert contents(out) == contents(flooded.folder) | {"notes.txt": b"mine"}
    plumbmap.predict(radar, "starter", out, overwrite=True)
    assert set(contents(out)) == {"notes.txt", "run.json", "probability.tif", "confidence.tif", "extent.tif"}


def test_a_killed_refine_resumes_to_the_same_result(image, labels, refined, tmp_path):
    words = ("refine", image, labels, "--settings", refined.folder / "run.json")
    kill_once("round-2-1.safetensors", tmp_path, *words)
    assert not contents(tmp_path)
    done = cli(*words, "-o", tmp_path)
    assert "Resuming" in done.stderr and "Whole-layer shift" in done.stdout
    assert RefineResult.open(tmp_path).refined.geom_equals_exact(refined.refined, 1e-3).all()


def test_a_killed_train_resumes_to_the_same_model(radar, water, tmp_path):
    kill_once("checkpoint.safetensors", tmp_path, "train", radar, water, "--steps", 24)
    assert not contents(tmp_path)
    assert (
        plumbmap.train(radar, water, tmp_path, steps=24).model.to_bytes()
        == plumbmap.train(radar, water, steps=24).model.to_bytes()
    )


def test_a_killed_flood_keeps_earlier_results_and_its_tiles(radar, flooded, tmp_path, monkeypatch):
    out = Path(shutil.copytree(flooded.folder, tmp_path / "out"))
    kill_once("layers/192-192.tif", out, "flood", radar, "--tile", 64, "--overwrite")
    assert contents(out) == contents(flooded.folder)
    kept, predicted, predict = (
        len(list(out.glob(".partial/work/layers/*.tif"))),
        [],
        plumbmap.inference.mapper.Mapper.__call__,
    )
    monkeypatch.setattr(
        "plumbmap.inference.mapper.Mapper.__call__", lambda self, w: predicted.append(w) or predict(self, w)
    )
    result = plumbmap.flood(radar, out, tile=64, overwrite=True)
    assert len(predicted) == 16 - kept and (result.extent != flooded.extent).mean() < 1e-4


def test_an_interrupted_comparison_resumes(image, labels, tmp_path, monkeypatch):
    calls = []

    def run(*_):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return {"error": len(calls)}

    monkeypatch.setattr("plumbmap.api.trials.score_refinement", run)
    options = {"reference": labels, "vary": ["steps=1"], "seeds": 3}
    with pytest.raises(KeyboardInterrupt):
        plumbmap.compare(image, labels, tmp_path, **options)
    assert [row["error"] for row in plumbmap.compare(image, labels, tmp_path, **options).summary["runs"]] == [1, 3, 4]


@pytest.mark.parametrize(
    ("job", "room"), [("predict", 9_000), ("flood", 70_000), ("train", 200_000), ("refine", 100_000)]
)
def test_a_full_disk_is_an_error_and_finishes_nothing(radar, water, image, labels, refined, tmp_path, job, room):
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of files")
    work = {
        "predict": lambda: plumbmap.predict(radar, "starter", tmp_path, tile=64),
        "flood": lambda: plumbmap.flood(radar, tmp_path),
        "train": lambda: plumbmap.train(radar, water, tmp_path, steps=2),
        "refine": lambda: plumbmap.refine(image, labels, tmp_path, model=refined.model, rounds=1),
    }[job]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
            work()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not contents(tmp_path)
    assert set(work().run["outputs"]) == set(contents(tmp_path)) - {"run.json"}


def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path, image, labels):
    template = "<VRTDataset rasterXSize='{0}' rasterYSize='{0}'>{1}</VRTDataset>"
    (tmp_path / "huge.vrt").write_text(template.format(3_000_000, "<VRTRasterBand dataType='Float32' band='1'/>"))
    code = f"""
import sys, geopandas, shapely, plumbmap, plumbmap.api.refine, plumbmap.api.predict
if sys.platform == 'linux':  # the only system that enforces this cap
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
long = geopandas.GeoSeries([shapely.LineString([(0, 9 * i), (3e6, 9 * i)]) for i in range(99)])
for job in (
    lambda: plumbmap.refine({str(image)!r}, {str(labels)!r}, max_shift=5000),
    lambda: plumbmap.refine('huge.vrt', long),
    lambda: plumbmap.predict('huge.vrt', 'starter'),
):
    try:
        job()
    except plumbmap.InputError as error:
        print(error)
"""
    lines = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path, check=True
    ).stdout
    assert "from 0.1 to 1000" in lines and "stations; the limit" in lines and "pixels; the limit" in lines


def starter_with(path, description):
    safetensors.torch.save_file(safetensors.torch.load_file(STARTER), path, {"plumbmap": json.dumps(description)})
    return path


def test_damaged_foreign_and_newer_models_are_refused(tmp_path):
    description = Model.load(STARTER).description.model_dump()
    (tmp_path / "cut").write_bytes(STARTER.read_bytes()[:-99])
    torch.save({}, tmp_path / "pickle")
    safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "foreign")
    starter_with(tmp_path / "newer", description | {"format": 3})
    starter_with(tmp_path / "vast", description | {"network": description["network"] | {"widths": [2048] * 7}})
    causes = {
        "cut": "damaged",
        "pickle": "not a safetensors",
        "foreign": "not a plumbmap",
        "newer": "Upgrade",
        "vast": "do not fit",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Model.load(tmp_path / name)


def leaves(node, route=()):
    """The route to each value in nested JSON; of a list, only to its first item."""
    if isinstance(node, dict):
        return [leaf for key, child in node.items() for leaf in leaves(child, (*route, key))]
    return leaves(node[0], (*route, 0)) if isinstance(node, list) and node else [route]


def test_fuzzed_model_metadata_works_or_is_refused(tmp_path):
    image = small_radar(tmp_path / "tiny.tif", size=32)
    sound = Model.load(STARTER).description.model_dump_json()
    outcomes = Counter()

    def probability(route, value):
        description = json.loads(sound)
        reduce(getitem, route[:-1], description)[route[-1]] = value
        return plumbmap.predict(image, starter_with(tmp_path / "fuzzed", description)).probability

    @settings(max_examples=60)
    @given(st.sampled_from(leaves(json.loads(sound))), JSON)
    def attempt(route, value):
        try:
            assert probability(route, value).max() <= 100
            outcomes["works"] += 1
        except InputError:
            outcomes["refused"] += 1

    attempt()
    assert outcomes["works"] and outcomes["refused"]
    usual = plumbmap.predict(image, "starter").probability
    assert (probability(("credit",), "Someone else") == usual).all()
    assert probability(("full", "calibration", "offset"), 20).mean() > usual.mean()


@pytest.mark.parametrize("kind", [RefineSettings, TrainSettings, PredictSettings])
def test_fuzzed_settings_are_sound_or_refused(tmp_path, kind):
    outcomes = Counter()

    def read(values):
        (tmp_path / "s.json").write_text(json.dumps(values))
        return kind.resolve(EarlierRun.read(tmp_path / "s.json").settings, {})

    @settings(max_examples=60)
    @given(st.sampled_from([*kind.model_fields, "settings"]), JSON)
    def attempt(name, value):
        try:
            found = read({name: value})
        except InputError as error:
            assert name in str(error)
            outcomes["refused"] += 1
        else:
            assert read(found.model_dump(mode="json")) == found
            outcomes["sound"] += 1

    attempt()
    assert outcomes["sound"] and outcomes["refused"]
    assert read(kind().model_dump(mode="json")) == kind()
    assert read({"seed": 7, "band_names": ["a", "b"]}) == kind(seed=7, band_names=("a", "b"))


def test_version_1_runs_and_models_still_open(tmp_path):
    """The files under formats/ were written by the release that introduced them, and are never regenerated."""
    old, streams = RefineResult.open(VERSION_1 / "refine"), synthetic.streams(192, seed=3, error=2)
    image = streams.image.save(tmp_path / "streams.tif")
    assert len(old.refined) == len(old.band) == 26 and plumbmap.evaluate(old, streams.truth, None).summary["error"] < 1
    assert RefineSettings.resolve(old.folder / "run.json", {}).max_shift == 10
    mapped = Prediction.open(VERSION_1 / "predict")
    now = plumbmap.predict(image, old.model, settings=mapped.folder / "run.json")
    assert np.abs(now.probability.astype(int) - mapped.probability).max() <= 1
