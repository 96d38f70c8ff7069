"""Resuming a run that stopped."""

import os
from pathlib import Path

import numpy as np
import pytest
from brief import small_radar
from common import raster
from run_cases import VRT, flood, strip, table_of, two_layers
from run_cases import here as here
from run_cases import tiles as tiles

import plumbmap
from plumbmap import InputError
from plumbmap.runs.folder import RunFolder
from plumbmap.scenes.images import open_scene
from plumbmap.settings import EvaluateSettings, PredictSettings


def touch_later(path):
    status = Path(path).stat()
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))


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
