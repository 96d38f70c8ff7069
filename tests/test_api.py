"""The Python functions as a programmer meets them: in help and in an editor."""

import ast
import doctest
import inspect
import os
import pydoc
import runpy
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import pytest
import shapely
from brief import make_brief, small_radar
from common import CRS, PLACE

import plumbmap
from plumbmap import InputError, synthetic
from plumbmap.settings import RefineSettings

ROOT = Path(__file__).parents[1]
SETTINGS = {
    "refine": "RefineSettings",
    "inspect": "RefineSettings",
    "review": "ReviewSettings",
    "apply": "ApplySettings",
    "train": "TrainSettings",
    "predict": "PredictSettings",
    "predict_lazy": "PredictSettings",
    "flood": "FloodSettings",
    "compare": "CompareSettings",
    "demo": "DemoSettings",
    "evaluate": "EvaluateSettings",
}


def syntax(source):
    """Without the layout, which the formatter may change."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = " ".join(node.value.split())
    return ast.dump(tree)


def test_the_keywords_for_editors_are_those_of_the_settings():
    script = runpy.run_path(str(ROOT / "scripts" / "write_options.py"))
    written = script["TARGET"].read_text(encoding="utf-8")
    assert syntax(written) == syntax(script["source"]()), "Run python scripts/write_options.py"


@pytest.mark.parametrize("name", SETTINGS)
def test_help_gives_every_parameter_its_type_default_and_meaning(name):
    function = getattr(plumbmap, name)
    parameters = inspect.signature(function).parameters
    shown = " ".join(pydoc.plain(pydoc.render_doc(function)).split())
    fields = getattr(plumbmap, SETTINGS[name]).model_fields
    for option, field in fields.items():
        assert parameters[option].default == field.default
        assert f"{option} ({parameters[option].annotation}): {field.description}" in shown
    for parameter in parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert "Any" not in str(parameter.annotation)
        assert parameter.name in fields or f"\n    {parameter.name}: " in function.__doc__


@pytest.mark.parametrize("name", SETTINGS)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    make_brief(monkeypatch)
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        getattr(plumbmap, name).__doc__, {"plumbmap": plumbmap}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 0
    assert failed == 0


# The code blocks of docs/python.md as released in 0.1.0. They stay as they are.
MANUAL_0_1 = """
import plumbmap
from plumbmap import synthetic

streams = synthetic.streams()
image = streams.image.save("streams.tif")

result = plumbmap.refine(image, streams.labels, "refined", width=4, max_shift=20)
print(result.refined[["shift_mean", "sigma", "status"]], result.warnings)
print(plumbmap.evaluate(result, streams.truth).summary["error"])

extent = plumbmap.predict(image, result.model).extent  # a NumPy array

layers = plumbmap.predict_lazy("scene.tif", "starter")
layers.probability[:1000, :1000].compute()
"""


def test_the_examples_of_the_first_manual_still_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_brief(monkeypatch)
    small_radar("scene.tif")
    names = {}
    exec(MANUAL_0_1, names)
    result = names["result"]
    assert names["extent"].shape == (128, 128)
    assert names["layers"].probability.shape == (64, 64)
    assert len(result.band) == len(result.layer("original")) == len(names["streams"].labels)
    assert len(result.stations) == result.summary["stations"]
    assert (tmp_path / "refined" / "evaluation" / "report.html").exists()


def test_polygon_settings_take_a_path_or_a_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = small_radar(Path("radar.tif"), size=192)
    water = synthetic.flood(192, 2)[1].save("water.tif")
    west = gpd.GeoSeries([shapely.box(*(PLACE @ (0, 192)), *(PLACE @ (48, 0)))], crs=CRS)
    west.to_file("west.gpkg")
    mapped = plumbmap.predict(image, "starter")
    for within in (west, gpd.GeoDataFrame(geometry=west), Path("west.gpkg")):
        scored = plumbmap.evaluate(mapped, water, None, within=within)
        assert scored.summary["pixels"] == 192 * 48
    assert scored.run["settings"]["within"] == str(tmp_path / "west.gpkg")

    streams = synthetic.streams(128)
    image = streams.image.save("streams.tif")
    corner = gpd.GeoSeries([shapely.box(540_000, 3_949_970, 540_030, 3_950_000)], crs=streams.labels.crs)
    refined = plumbmap.refine(image, streams.labels, withhold=corner, complete=west, rounds=1, steps=2, max_shift=10)
    assert refined.run["inputs"]["withhold"] == refined.run["inputs"]["complete"] == ["in memory"]
    with pytest.raises(InputError, match="in memory, so give them again"):
        plumbmap.refine(image, streams.labels, settings=refined.folder / "run.json")


PROGRAM = """\
from pathlib import Path
import plumbmap

result = plumbmap.refine("a.tif", Path("b.gpkg"), width=4, shape="rigid", withhold=Path("c.gpkg"), band_names=["red"])
shift: float = result.summary["local_shift"]
mapped: plumbmap.Prediction = plumbmap.flood(["a.tif", {"vh": Path("b.tif")}], normal_water=result, layers=["spread"])
shared: plumbmap.RefineOptions = {"max_shift": 20}
plumbmap.refine("a.tif", "b.gpkg", settings=plumbmap.RefineSettings(seed=1), **shared)
plumbmap.refine("a.tif", "b.gpkg", max_shfit=20)  # wrong
plumbmap.refine("a.tif", "b.gpkg", max_shift="20")  # wrong
plumbmap.refine("a.tif", "b.gpkg", shape="stiff")  # wrong
plumbmap.refine("a.tif", "b.gpkg", withhold=3)  # wrong
plumbmap.flood("a.tif", band_names="VV,VH")  # wrong
plumbmap.train("chips.csv", max_shift=20)  # wrong
result.summary["local_shfit"]  # wrong
mapped.summary["trust"].upper()  # wrong
plumbmap.refien  # wrong
"""


def test_mypy_finds_the_mistakes_in_a_program_and_only_those(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    # Without the other libraries, whose types take a minute to read.
    flags = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", "--cache-dir", os.devnull]
    environment = os.environ | {"MYPYPATH": str(Path(plumbmap.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, "program.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    faulted = {int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error:" in line}
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert faulted == wrong, done.stdout + done.stderr


def test_every_exported_name_loads():
    assert [getattr(plumbmap, name).__name__ for name in plumbmap.__all__] == plumbmap.__all__


def test_a_misspelt_option_is_refused_with_the_right_spelling():
    with pytest.raises(InputError, match="Did you mean max_shift"):
        plumbmap.refine("a.tif", "b.gpkg", maxshift=3)


def test_a_settings_object_starts_a_run_as_its_keywords_would():
    chosen = RefineSettings.resolve(RefineSettings(width=3, seed=1), {"seed": 2})
    assert chosen == RefineSettings(width=3, seed=2)
