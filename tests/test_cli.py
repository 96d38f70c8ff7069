"""Every command from its words to its closing line."""

import io
import json
import sys
import typing
from pathlib import Path

import geopandas as gpd
import pytest
import shapely
import torch
from brief import make_brief, small_radar
from click.testing import CliRunner
from common import CRS, PLACE

import plumbmap
from plumbmap import synthetic
from plumbmap.cli import app
from plumbmap.formatting import text


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_brief(monkeypatch)


def run(line, status=0):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def summary_of(folder, kind):
    """A run's summary, which must have the keys that its type declares."""
    summary = json.loads(Path(folder, "run.json").read_text())["summary"]
    assert kind.__required_keys__ <= summary.keys() <= typing.get_type_hints(kind).keys()
    return summary


def test_demo_then_inspect_refine_evaluate_and_compare_on_its_files():
    shown = run("demo --steps 2").stdout
    assert f"IoU {summary_of('plumbmap-demo', plumbmap.DemoSummary)['water_iou']:.2f}" in shown
    inputs = "plumbmap-demo/streams.tif plumbmap-demo/streams.gpkg"

    assert "128 x 128" in run(f"inspect {inputs}").stdout

    shown = run(f"refine {inputs} -o refined --model plumbmap-demo/refine --max-shift 9 --device cpu").stdout
    summary = summary_of("refined", plumbmap.RefineSummary)
    assert summary["chosen"]["max_shift"] == 9
    assert f"{summary['layer_shift'][0]:.2f} m east" in shown
    assert "Results are in refined" in shown

    shown = run("evaluate refined plumbmap-demo/truth.gpkg").stdout
    error = summary_of("refined/evaluation", plumbmap.EvaluateSummary)["error"]
    assert ["error", text(error)] in [line.split() for line in shown.splitlines()]

    brief = "--vary method=none --fix max_shift=9 --seeds 1"
    shown = run(f"compare {inputs} --reference plumbmap-demo/truth.gpkg -o compared {brief}").stdout
    (row,) = summary_of("compared", plumbmap.CompareSummary)["table"]
    assert ["method=none", text(row["error"])] in [line.split()[:2] for line in shown.splitlines()]


def test_train_then_predict_and_evaluate():
    small_radar("radar.tif", size=192)
    synthetic.flood(192, 2)[1].save("water.tif")
    assert "Held-out IoU" in run("train radar.tif water.tif -o model --steps 2").stdout
    assert summary_of("model", plumbmap.TrainSummary)["steps"] == 2

    run("predict radar.tif --model model -o map --layers spread,entropy --float32 --batch 2")
    assert summary_of("map", plumbmap.MapSummary)["bands"] == ["vv", "vh"]
    assert Path("map/spread.tif").exists() and Path("map/entropy.tif").exists()

    assert "kappa" in run("evaluate map water.tif").stdout
    assert summary_of("map/evaluation", plumbmap.EvaluateSummary)["pixels"] == 192**2


def test_flood_prints_any_zone_name_as_text_on_a_latin_console(monkeypatch):
    small_radar("radar.tif")
    halves = [shapely.box(*(PLACE @ (left, 64)), *(PLACE @ (left + 32, 0))) for left in (0, 32)]
    names = ["Đà Nẵng", "[/red] :smile: \x1b[2Jeast"]
    gpd.GeoDataFrame({"name": names}, geometry=halves, crs=CRS).to_file("zones.gpkg")
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    app(["flood", "radar.tif", "--zones", "zones.gpkg", "-o", "lũ"], standalone_mode=False)
    shown = console.buffer.getvalue().decode("cp1252")
    assert r"\u0110à N\u1eb5ng" in shown
    assert "[/red] :smile:  [2Jeast" in shown
    assert r"Results are in l\u0169" in shown
    assert [row["zone"] for row in summary_of("lũ", plumbmap.MapSummary)["areas"][1:]] == names
    # A file that is not announced could be found to be the user's only after the work.
    outputs = {path.name for path in Path("lũ").iterdir() if path.suffix != ".tif"}
    assert outputs == {*plumbmap.api.map_products.PRODUCTS, "run.json"}


def test_help_gives_the_main_options_first_and_the_papers_last():
    shown = run("refine --help").stdout
    headings = [line for line in shown.splitlines() if line.endswith(":") and not line.startswith(" ")]
    assert (headings[0], headings[-1]) == ("Main options:", "Published methods:")
    assert shown.index("--max-shift") < shown.index(headings[1])
    assert shown.index(headings[-1]) < shown.index("--prior-sigma")
    for name in plumbmap.RefineSettings.model_fields:
        assert f"\n  --{name.replace('_', '-')} " in shown


def exhaust_the_card(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


def exhaust_the_host(*_):
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize(("exhaust", "remedy"), [(exhaust_the_card, "--device cpu"), (exhaust_the_host, "--tile")])
def test_torch_out_of_memory_gives_a_remedy(monkeypatch, exhaust, remedy):
    small_radar("radar.tif")
    monkeypatch.setattr("plumbmap.inference.mapper.Mapper.__call__", exhaust)
    message = run("predict radar.tif --model starter -o map", status=1).stderr
    assert message.startswith("Error: Out of memory") and message.count("\n") == 1
    assert remedy in message
    with pytest.raises(RuntimeError, match=remedy):
        plumbmap.predict("radar.tif", "starter")


def test_a_fault_of_ours_is_not_passed_off_as_memory(monkeypatch):
    small_radar("radar.tif")
    monkeypatch.setattr("plumbmap.inference.mapper.Mapper.__call__", lambda *_: torch.ones(2) + torch.ones(3))
    with pytest.raises(RuntimeError, match="size of tensor"):
        run("predict radar.tif --model starter -o map")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict radar.tif -o out", "needs --model"),
        ("refine radar.tif -o out", "needs IMAGE and LABELS"),
        ("flood --band radar.tif -o out", "NAME=FILE"),
        ("flood radar.tif -o out --tile 1", "Setting tile"),
    ],
)
def test_a_wrong_line_ends_with_status_2_and_leaves_nothing(line, message):
    assert message in run(line, status=2).stderr
    assert not Path("out").exists()
