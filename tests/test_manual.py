"""The manual is true of the code: its examples run, its links lead somewhere, and its reference is current."""

import re
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import stand_ins
from brief import make_brief
from common import best
from examples import FENCED, ROOT, Reader, blocks, load
from serving import Server

import plumbmap
from plumbmap.cli import app

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
TUTORIALS = [DOCS / "tutorial-refine.md", DOCS / "tutorial-flood.md"]
LINK = re.compile(r"\]\(([^)\s]+)\)")
BRIEFEST = {"steps": 2, "seeds": 1}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return stand_ins.write_all(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("pages")) as running:
        yield running


def cut_short(monkeypatch, kind):
    """Whatever an example asks for, train for two steps and with one seed."""
    resolve = kind.resolve
    brief = {name: value for name, value in BRIEFEST.items() if name in kind.model_fields}
    monkeypatch.setattr(kind, "resolve", lambda saved, options: resolve(saved, {**options, **brief}))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page not in TUTORIALS], ids=name_of)
def test_the_examples_run(page, inputs, server, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, server.folder / "-".join(page.relative_to(ROOT).parts)))
    make_brief(monkeypatch)
    for kind in (plumbmap.TrainSettings, plumbmap.CompareSettings, plumbmap.DemoSettings):
        cut_short(monkeypatch, kind)
    Reader(monkeypatch, partial(stand_ins.supply, server)).follow(page)


def follow_tutorial(page, server, monkeypatch):
    """At full size and with default settings, as a new user would."""
    monkeypatch.chdir(server.folder)
    reader = Reader(monkeypatch, partial(stand_ins.supply_tutorial, server))
    reader.follow(page)
    return SimpleNamespace(**reader.names)


def unexplained(names):
    """Those of the names of files, layers and fields that no page gives."""
    manual = "".join(map(prose, PAGES))
    return {name for name in names if f"`{name}`" not in manual}


def layers_and_fields(path):
    layers = set(gpd.list_layers(path).dropna().name)
    return layers.union(*(gpd.read_file(path, layer=layer, rows=1, ignore_geometry=True) for layer in layers))


def test_the_tutorial_on_vectors_does_what_it_says(server, monkeypatch):
    follow_tutorial(TUTORIALS[0], server, monkeypatch)
    scores = plumbmap.Result.open("run/evaluation").summary
    assert scores["error_before"] == pytest.approx(3.8, abs=0.05)
    assert scores["error"] < 0.3 and scores["coverage"] > 0.95
    run = plumbmap.RefineResult.open("run")
    assert run.summary["feature"] == "road" and not any(run.summary["network"]["changes"].values())
    assert run.refined.review_rank.idxmin() + 1 == 17  # the street under the wood

    true = gpd.read_file("truth.gpkg", layer="addresses")
    assert gpd.read_file("addresses.shp").distance(true).mean() == pytest.approx(5.7, abs=0.05)
    assert gpd.read_file("moved/moved.shp").distance(true).mean() < 0.7
    assert not unexplained(layers_and_fields("run/refined.gpkg"))


def test_the_tutorial_on_floods_does_what_it_says(server, monkeypatch):
    names = follow_tutorial(TUTORIALS[1], server, monkeypatch)
    flood = plumbmap.Prediction.open("flood")
    hills = np.s_[:, 820:]
    assert best(plumbmap.Prediction.open("first"))[hills].sum() > 20 * best(flood)[hills].sum()
    assert flood.summary["areas"][0]["best_km2"] == pytest.approx(25.5, rel=0.03)
    assert plumbmap.Result.open(names.result.folder / "evaluation").summary["iou"] > 0.95
    assert set(names.result.affected("Clinics")["name"]) == {"Mill End clinic", "Longford clinic"}

    exposure = pd.read_csv("affected/exposure.csv")
    assert exposure.query("zone == 'total'").best.tolist() == pytest.approx([10.1, 451, 2, 2009], rel=0.05)
    assert len(list(Path("affected").glob("sheet_*.pdf"))) == 4
    assert plumbmap.Prediction.open("longford").extent.size < flood.extent.size / 5
    fields = layers_and_fields("affected/exposure.gpkg") - {"roads", "buildings", "clinics"}
    assert not unexplained({*exposure, *fields, *pd.read_csv("affected/areas.csv")})


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in LINK.findall(prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            broken.append(link)
    assert not broken


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_example_escapes_the_tests_by_lacking_a_fence(page):
    assert not re.findall(r"^ {4,}(?:plumbmap|python) .*", prose(page), re.MULTILINE)


def test_the_options_that_pages_mention_exist():
    options = [option for command in app.commands.values() for option in command.params]
    known = {"--help", *(word for option in options for word in (*option.opts, *option.secondary_opts))}
    scripts = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "benchmarks").glob("*.py"))
    known |= set(re.findall(r'"(--[a-z-]+)"', scripts))
    mentioned = {(word, page.name) for page in PAGES for word in re.findall(r"`(--[a-z][a-z0-9-]*)", prose(page))}
    assert not {(word, page) for word, page in mentioned if word not in known}


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in LINK.findall(prose(PAGES[0]))}
    assert not set(PAGES[1:]) - linked


def test_the_reference_is_that_of_the_code():
    for path, text in load(ROOT / "scripts" / "write_reference.py").pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run python scripts/write_reference.py"


def test_ci_runs_the_readmes_test_command():
    (line,) = [text.strip() for _, text in blocks(PAGES[0]) if "pytest" in text]
    assert line in (ROOT / ".ci" / "run").read_text(encoding="utf-8")


def test_the_citation_has_the_current_version():
    assert f"\nversion: {plumbmap.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
