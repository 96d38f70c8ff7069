"""Warnings and decisions in a run's result and record."""

import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from brief import small_radar
from run_cases import flood, table_of
from run_cases import here as here
from run_cases import tiles as tiles

import plumbmap
from plumbmap import notices
from plumbmap.inference.mapper import Mapper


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
