"""Warnings, repeating, resuming and overwriting."""

import json
import logging
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
from brief import small_radar
from common import CRS, PLACE, raster

import plumbmap
from plumbmap import InputError, notices
from plumbmap.inference.mapper import Mapper
from plumbmap.models.packaged import STARTER
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.publishing import Publisher
from plumbmap.runs.repeat import EarlierRun
from plumbmap.scenes.images import open_scene
from plumbmap.settings import EvaluateSettings, PredictSettings, RefineSettings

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


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def touch_later(path):
    status = Path(path).stat()
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))


# Warnings


def test_a_quiet_logger_changes_no_warning(caplog):
    image = small_radar("vv.tif", bands=1)
    loud = flood(image).warnings
    assert "lacks VH" in loud[0] and caplog.text.count("lacks VH") == 1
    caplog.set_level(logging.ERROR, "plumbmap")
    quiet = flood(image, "out")
    assert quiet.warnings == plumbmap.Prediction.open("out").warnings == loud
    assert "lacks VH" in repr(quiet)
    assert "lacks VH" in plumbmap.predict_lazy(image).attrs["warnings"]


def test_warnings_show_where_logging_was_never_set_up():
    code = "from plumbmap.notices import collecting, warn\nwith collecting(): warn('50% is wet.')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == "50% is wet.\n"


def test_a_worker_thread_warns_its_own_run_only():
    def run(name):
        with notices.collecting() as given, ThreadPoolExecutor(2, initializer=notices.inheritance()) as pool:
            list(pool.map(notices.warn, [name] * 4))
        return given

    with ThreadPoolExecutor(2) as users:
        assert list(users.map(run, ["one", "two"])) == [["one"], ["two"]]


def test_a_warning_from_a_tile_is_kept_across_a_resume(monkeypatch, tiles):
    predict = Mapper.__call__

    def warning_once(mapper, windows):
        if not tiles:
            notices.warn("The first tile is odd.")
        return predict(mapper, windows)

    monkeypatch.setattr(Mapper, "__call__", warning_once)
    image = small_radar("radar.tif")
    tiles.failing[2] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        flood(image, "out", tile=32)
    assert flood(image, "out", tile=32).warnings == ["The first tile is odd."]
    assert len(tiles) == 4


def test_a_rows_warnings_reach_its_own_record_and_the_tables(monkeypatch, tiles):
    open_for = plumbmap.api.job.open_for

    def warning_open(image, *rest):
        if isinstance(image, Path):
            notices.warn("Opened %s.", image.name)
        return open_for(image, *rest)

    monkeypatch.setattr("plumbmap.api.job.open_for", warning_open)
    small_radar("a.tif", bands=1)
    small_radar("b.tif")
    tiles.failing[1] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        flood(table_of("a", "b"), "out")
    result = flood("table.csv", "out")
    first, second = (part.warnings for part in result.parts.values())
    assert first[0] == "Opened a.tif." and "lacks VH" in first[1]
    assert second == ["Opened b.tif."]
    assert set(result.warnings) == {*first, *second}


def test_the_record_holds_what_was_decided_about_the_scene():
    image = small_radar("radar.tif")
    result = flood(image, "out")
    assert result.decisions and result.decisions == json.loads(Path("out/run.json").read_text())["decisions"]
    assert "decibels" in " ".join(result.decisions)


# Repeating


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


# Resuming


def resumes(inputs, settings=None):
    """Whether a run finds the work of the one before. It leaves work of its own, and stops."""
    with pytest.raises(KeyboardInterrupt), RunFolder("flood", "out", overwrite=False) as run:
        run.begin(inputs, settings or PredictSettings(), [])
        found = (run.work / "tile").exists()
        (run.work / "tile").touch()
        raise KeyboardInterrupt
    return found


def test_another_layer_or_role_starts_afresh_and_says_why(caplog):
    two_layers()
    assert not resumes({"exclude": "areas.gpkg::west"})
    assert resumes({"exclude": Path("areas.gpkg::west").absolute()}, PredictSettings(workers=3))
    assert not caplog.text
    assert not resumes({"exclude": "areas.gpkg::east"})
    assert "an input has changed (exclude)" in caplog.text
    assert not resumes({"normal_water": "areas.gpkg::east"})
    assert "(exclude, normal water)" in caplog.text
    assert not resumes({"normal_water": "areas.gpkg::east"}, PredictSettings(min_patch=9))
    assert "a setting has changed (min patch)" in caplog.text
    assert not resumes({"normal_water": strip(0, 9)}) and not resumes({"normal_water": strip(0, 9)})
    assert "in memory" in caplog.text


def test_swapped_bands_start_afresh():
    first, second = (raster(f"{name}.tif", np.random.default_rng(0).random((9, 9), np.float32)) for name in "ab")
    assert not resumes({"image": open_scene({"red": first, "nir": second})})
    assert resumes({"image": open_scene({"red": first, "nir": second})})
    assert not resumes({"image": open_scene({"nir": first, "red": second})})


@pytest.mark.parametrize("opened", [open_scene, str], ids=["image", "mask"])
def test_a_change_behind_nested_vrts_starts_afresh(opened):
    small_radar("data.tif", bands=1)
    Path("inner.vrt").write_text(VRT.format("data.tif"))
    Path("outer.vrt").write_text(VRT.format("inner.vrt"))
    assert not resumes({"input": opened("outer.vrt")})
    assert resumes({"input": opened("outer.vrt")})
    touch_later("data.tif")
    assert not resumes({"input": opened("outer.vrt")})


@pytest.mark.parametrize(("name", "part"), [("lake.shp", "lake.prj"), ("lake.gpkg", "lake.gpkg-wal")])
def test_only_a_files_own_parts_count_as_its_change(name, part):
    strip(0, 9).to_file(name)
    settings = EvaluateSettings(within=name)
    assert not resumes({}, settings)
    for unrelated in ("lake.log", "lake_old.dbf", "lake.qml", f"{name}-shm"):
        Path(unrelated).write_text("notes")
    assert resumes({}, settings)
    with Path(part).open("a") as file:
        file.write(" ")
    assert not resumes({}, settings)


def test_a_failed_read_and_a_silent_scheduler_keep_the_finished_tiles(monkeypatch, tiles):
    def no_answer(*_, **__):
        raise OSError("Timed out trying to connect")

    monkeypatch.setattr("distributed.Client", no_answer)
    image = small_radar("radar.tif")
    tiles.failing[3] = InputError("Cannot read radar.tif")
    with pytest.raises(InputError, match="Cannot read"):
        flood(image, "out", tile=32)
    with pytest.raises(InputError, match="scheduler"):
        flood(image, "out", tile=32, scheduler="never contacted")
    resumed = flood(image, "out", tile=32)
    assert len(tiles) == 4
    assert (resumed.extent == flood(image, tile=32).extent).all()
    assert not Path("out/.partial").exists()


@pytest.mark.parametrize("mended", ["abc", "ac"], ids=["replaced", "left out"])
def test_one_corrupt_chip_costs_no_other_chips_work(tiles, mended):
    for seed, name in enumerate(["old", "a", "b", "c"]):
        small_radar(f"{name}.tif", seed)
    tiles.failing[2] = InputError("Cannot read b.tif")
    with pytest.raises(InputError, match=r"b\.tif"):
        flood(table_of("old", "a", "b", "c"), "out")
    Path("b.tif").write_bytes(Path("b.tif").read_bytes()[:999])
    with pytest.raises(InputError, match=r"b\.tif"):
        flood("table.csv", "out")
    small_radar("b.tif", seed=9)
    tiles.clear()
    result = flood(table_of(*mended), "out")
    assert [label for label, _ in tiles] == [f"{name}.tif" for name in mended[1:]]
    assert result.run["outputs"] == list(result.parts) == list(mended)


def test_a_finished_row_whose_image_changed_is_mapped_again(tiles):
    small_radar("a.tif")
    small_radar("b.tif")
    tiles.failing[1] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        flood(table_of("a", "b"), "out")
    small_radar("a.tif", seed=5)
    assert (flood("table.csv", "out").parts["a"].extent == flood("a.tif").extent).all()


def test_a_refused_evaluation_leaves_nothing():
    mapped = flood(small_radar("radar.tif"), "out")
    unknown = raster("mask.tif", np.full((64, 64), 9, np.uint8))
    with pytest.raises(InputError):
        plumbmap.evaluate(mapped, unknown, ignore=[9])
    assert not Path("out/evaluation").exists()


def test_a_second_run_cannot_enter_or_clear_the_folder():
    with RunFolder("flood", "out", overwrite=False) as run:
        run.begin({}, PredictSettings(), [])
        with pytest.raises(InputError, match="Another run"):
            resumes({})
        assert run.work.is_dir()


# Overwriting


def write_run(out, names, command="flood", inputs=None):
    """A run that writes empty files. Names with a slash belong to a part."""
    with RunFolder(command, out, overwrite=True) as run:
        run.begin(inputs or {}, PredictSettings(), names)
        parts = {}
        for name in names:
            folder, _, rest = name.partition("/")
            if rest:
                parts.setdefault(folder, []).append(rest)
            else:
                (run.files / name).touch()
        for folder, inner in parts.items():
            write_run(run.files / folder, inner)
        run.finish(PredictSettings(), {})


def test_overwriting_removes_what_runs_wrote_at_any_depth_and_nothing_else():
    write_run("out", ["a/x.tif", "b/deep/x.tif", "c/x.tif", "top.tif"])
    write_run("out/a/evaluation", ["report.html"], "evaluate")
    write_run("out/my run", ["x.tif"])
    mine = {"notes", "a/notes", "a/evaluation/notes", "b/deep/notes", "a/photos/x.tif"}
    for name in mine:
        Path("out", name).parent.mkdir(exist_ok=True)
        Path("out", name).write_text("mine")
    Path("out/a/x.tif.ovr").write_text("overviews of the old map")
    write_run("out", ["a/x.tif"])
    assert files_in("out") == mine | {"run.json", "a/run.json", "a/x.tif", "my run/run.json", "my run/x.tif"}
    assert not Path("out/c").exists()
    write_run("out", ["b/deep/x.tif"])
    assert mine < files_in("out")


@pytest.mark.parametrize("name", ["areas.csv", "a", "a/x.tif"])
def test_a_users_file_in_the_way_is_refused_before_the_work(name):
    write_run("out", ["old.tif"])
    Path("out", name).parent.mkdir(exist_ok=True)
    Path("out", name).write_text("mine")
    with pytest.raises(InputError, match="no run wrote it"), RunFolder("flood", "out", overwrite=True) as run:
        run.begin({}, PredictSettings(), ["areas.csv", "a/x.tif"])
    assert files_in("out") == {"run.json", "old.tif", name}


def test_overwriting_follows_no_link_and_no_path_in_a_record():
    write_run("elsewhere", ["x.tif"])
    write_run("out", ["a/x.tif"])
    shutil.rmtree("out/a")
    try:
        Path("out/a").symlink_to(Path("elsewhere").resolve())
    except OSError:
        pytest.skip("this user may not make links")
    record = json.loads(Path("out/run.json").read_text())
    Path("out/run.json").write_text(json.dumps(record | {"outputs": ["a", "../elsewhere/x.tif"]}))
    write_run("out", ["new.tif"])
    with pytest.raises(InputError, match="no run wrote it"):
        write_run("out", ["a/x.tif"])
    assert files_in("elsewhere") == {"run.json", "x.tif"}


def test_an_input_behind_a_vrt_is_never_replaced():
    write_run("out", ["a/extent.tif"])
    small_radar("out/a/extent.tif", bands=1)
    Path("mask.vrt").write_text(VRT.format("out/a/extent.tif"))
    with pytest.raises(InputError, match="is an input"):
        write_run("out", ["new.tif"], inputs={"exclude": "mask.vrt"})


def test_a_kill_while_results_are_moved_is_mended_by_the_same_command(monkeypatch):
    small_radar("a.tif")
    small_radar("b.tif")
    flood(table_of("a", "b"), "out")
    complete = files_in("out")
    move = shutil.move

    def dying(source, target):
        move(source, target)
        if target == Path("out/a/extent.tif"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", dying)
        flood("table.csv", "out", overwrite=True)
    assert not list(Path("out").glob("run.json")) + list(Path("out").glob("[ab]/run.json"))
    flood("table.csv", "out")
    assert files_in("out") == complete


def test_the_work_of_overwriting_grows_with_the_files_and_no_faster():
    def calls(count):
        folder = Path(f"out{count}").resolve()
        write_run(folder, [f"{number}/x.tif" for number in range(count)])
        inputs = {folder.parent / f"{number}.tif" for number in range(count)}
        made = []
        sys.setprofile(lambda *_: made.append(None))
        try:
            old = Publisher(folder, folder / "none", True, inputs).to_remove(f"{n}/x.tif" for n in range(count))
        finally:
            sys.setprofile(None)
        assert len(old) == 2 * count + 1
        return len(made)

    assert calls(80) < 10 * calls(10)
