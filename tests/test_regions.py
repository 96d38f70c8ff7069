"""Large layers: a sample, and then regions. The sizes from which that starts are lowered to those of a test."""

import json
import re
from functools import partial
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import shapely
from common import QUICK, layout_of
from drawn import layer, off_by, picture, signed_distance
from made_runs import PARCELS, STREETS, made_run
from made_runs import layer as made_layer
from scipy import special
from sizes import small_regions

import plumbmap
from plumbmap.alignment import layout as layouts
from plumbmap.alignment.fitting import Precedent, State, conditioned
from plumbmap.alignment.likelihood import sample
from plumbmap.alignment.regions import Atlas, Values
from plumbmap.grid import Window
from plumbmap.refinement import regional
from plumbmap.refinement.corridor import NO_FOLD, Block
from plumbmap.refinement.evidence import Sight
from plumbmap.refinement.methods.field_method import FieldMethod
from plumbmap.refinement.predictions import Logits
from plumbmap.refinement.sampling import across, translations

GRID = [shapely.LineString([(x, y), (x + dx, y + dy)]) for x in range(20, 420, 80) for y in range(20, 420, 80)
        for dx, dy in ((80, 0), (0, 80))]  # fmt: skip
SHEDS = [shapely.box(x, y, x + 20, y + 14) for x in range(50, 420, 80) for y in range(50, 420, 80)]


def wkb(result):
    return result.refined.geometry.to_wkb().tolist()


def test_regions_that_disagree_leave_no_seam_and_widen_the_bands():
    layout = layout_of(GRID + SHEDS)
    atlas = Atlas(layout)
    with small_regions(250):
        regions = atlas.regions()
    fits = []
    for number, region in enumerate(regions):
        excerpt = atlas.excerpt(region)
        own = excerpt.layout
        whole = layout.stations.positions(layout.paths.xy)[excerpt.stations]
        assert np.allclose(own.stations.positions(own.paths.xy), whole)
        shift = np.full(own.paths.xy.shape, 2.0 * (number % 2))
        fits.append((region, excerpt, Values(shift, np.zeros(len(shift)), *np.ones((2, len(own.stations))))))
    blend = atlas.blended(fits)
    paths = layout.paths
    rigid = layout.vertex_group >= 0
    steps = np.abs(np.diff(blend.shift[:, 0]))[paths.segments]
    assert len(regions) > 2 and set(blend.shift[rigid, 0]) == {0, 2}
    assert steps[rigid[paths.segments]].max() == 0 and 0 < steps.max() < 0.5
    assert blend.sigma.min() == pytest.approx(1) and blend.sigma.max() == pytest.approx(3**0.5, abs=0.05)


def test_the_sample_is_bounded_and_spread_out():
    lines = [shapely.LineString([(x, y), (x + 18, y)]) for x in range(0, 480, 20) for y in range(0, 480, 10)]
    with small_regions(200):
        excerpt = Atlas(layout_of(lines, max_shift=2)).sample().excerpt
    xy = excerpt.layout.stations.positions(excerpt.layout.paths.xy)
    assert 150 < len(xy) < 500 and len(np.unique(xy // 240, axis=0)) == 4


def test_a_layer_is_learnt_on_a_sample_and_corrected_everywhere(streams, image):
    with small_regions(150, sampled=200):
        result = plumbmap.refine(image, streams.labels, **QUICK)
    found = plumbmap.evaluate(result, streams.truth, None).summary
    assert found["error"] < found["error_before"] / 4 and found["coverage"] > 0.9
    assert not any(result.summary["network"]["changes"].values())


def test_regions_agree_with_one_fit_whatever_the_workers_and_after_a_stop(refined, streams, image, tmp_path):
    options = QUICK | {"rounds": 2, "model": refined.folder}
    labels = tmp_path / "labels.gpkg"
    streams.labels.to_file(labels)
    whole = plumbmap.refine(image, labels, **options)
    fit = regional.RegionFitter.__call__
    fitted = []

    def stop_once(fitter, task):
        fitted.append(task.number)
        if fitted == [0, 1]:
            raise KeyboardInterrupt
        return fit(fitter, task)

    with small_regions(200):
        parts = plumbmap.refine(image, labels, workers=2, **options)
        with mock.patch.object(regional.RegionFitter, "__call__", stop_once):
            with pytest.raises(KeyboardInterrupt):
                plumbmap.refine(image, labels, tmp_path / "run", workers=1, **options)
            resumed = plumbmap.refine(image, labels, tmp_path / "run", workers=1, **options)
    assert wkb(resumed) == wkb(parts) and fitted.count(0) == 1
    assert plumbmap.evaluate(parts, whole.refined, None).summary["error"] < 0.15


def test_a_district_with_a_shift_of_its_own_is_found_and_one_that_is_hidden_follows_the_layer():
    corners = [(x, y) for x in (20, 64, 113, 155) for y in (18, 61, 109, 152)]
    roofs = np.array([shapely.box(x, y, x + 16 + y % 7, y + 14 + x % 9) for x, y in corners])
    values, place, crs = picture(roofs, half_width=0, colour=(190, 120, 100), pixel=0.5)
    roofs = np.concatenate([shapely.transform(roofs, partial(np.add, (192 * tile, 0))) for tile in (0, 3, 6)])
    labels = layer(roofs, (4, -3), pixel=0.5)
    labels.geometry.values[16:32] = layer(roofs[16:32], (-7, 6), pixel=0.5).geometry.values
    scrub = picture([shapely.box(-9, -9, -5, -5)], half_width=0, pixel=0.5)[0]
    image = np.concatenate([np.tile(values, 4), np.tile(scrub, 3)], axis=2), place, crs
    with small_regions(100):
        result = plumbmap.refine(image, labels, feature="building", max_shift=8)
    errors = off_by(result, layer(roofs, pixel=0.5))
    assert errors[:32].max() < 1 and result.summary["correction"] != "shift"
    assert (errors[32:] < 1.96 * result.refined["sigma"][32:]).all()
    assert result.refined["sigma"][:32].median() < 1
    assert set(result.refined["status"][32:]) == {"no evidence"}
    assert np.ptp(result.refined["shift_max"][40:]) < 0.01


class Painted:
    """A viewer whose centre lines lie on ``lines`` with this probability."""

    predictors = (None,)
    turns_alone = None

    def __init__(self, lines, probability):
        peak = probability * np.exp(-(signed_distance(lines, 256) ** 2) / 2)
        self.logits = special.logit(peak + 1e-4)[None].astype(np.float32)
        self.looks = 0

    def predictions(self, layout, folds, in_turn=False):
        self.block = Block(None, Window(0, 0, 256, 256), np.arange(len(layout.stations)), NO_FOLD, False)
        return self

    def each(self, take):
        self.looks += 1
        take(self.block, Logits(self.block.window, self.logits, self.logits))


@pytest.mark.parametrize("own_suffice, shown, consulted", [(True, 0.9, False), (True, 0.4, True), (False, 0.9, True)])
def test_the_packaged_model_looks_only_where_the_jobs_own_networks_may_need_it(own_suffice, shown, consulted):
    lines = [line for line in GRID if max(line.bounds) < 200]
    layout = layout_of(shapely.transform(lines, partial(np.add, (3, -2))))
    own, packaged = Painted(lines, shown), Painted(lines, 0.9)
    own.turns_alone = 2 if own_suffice else None
    initial = State.initial(layout)
    precedent = Precedent(np.zeros(2), 1.0, "sheet")
    settled = (initial.kernel, initial.profile_model, initial.nuisance, precedent)
    fitter = regional.RegionFitter([own, packaged], *settled, bias_px=0, contrast=0.7)
    shift = safetensors.numpy.load(fitter(regional.Task(0, layout, None)))["shift"]
    assert bool(packaged.looks) == consulted
    assert np.abs(shift - (-3, 2)).max() < 0.5


@pytest.mark.parametrize("bias, lean, turns", [(0, 0, 1), (0, 0.3, 2), (1, 0, None)])
def test_regions_get_the_fewest_views_that_leave_the_sample_as_it_is(bias, lean, turns):
    lines = [line for line in GRID if max(line.bounds) < 200]
    layout = layout_of(shapely.transform(lines, partial(np.add, (3, -2))))

    def fit(state, off):
        viewer = Painted(shapely.transform(lines, partial(np.add, off)), 0.9).predictions(layout, None)
        evidence = Sight(viewer).of(state)
        return conditioned(state, evidence, tempered=True), evidence

    adapted = fit(fit(fit(State.initial(layout), 0)[0], 0)[0], 0)
    method = mock.Mock(_alone=lambda state, views: fit(state, bias + lean * (views == 1)))
    assert FieldMethod._least_work(method, adapted)[1] == turns


def test_networks_that_take_turns_never_judge_ground_that_they_were_taught():
    layout = layout_of([shapely.LineString([(10, y), (246, y)]) for y in (10, 120, 240)])
    folds = np.array([0, 1, NO_FOLD])[layout.stations.row]
    blocks = regional.Viewer(None, (None, None)).predictions(layout, folds, in_turn=True).blocks
    for block in blocks:
        assert block.fold in (0, 1) and set(folds[block.stations]) <= {block.fold, NO_FOLD}
    assert sum(len(block.stations) for block in blocks) == len(folds)


def test_a_result_that_is_written_in_parts_is_the_same(tmp_path, monkeypatch):
    def written(name):
        run = made_run(tmp_path / name / "run", made_layer([*STREETS, None, *PARCELS]))
        page = (run.folder / "report.html").read_text(encoding="utf-8")
        shapes = re.search(r'"shapes": ?(\{.*?\}\})', page)[1]
        return shapes, [run.layer(each).to_wkb().to_dict() for each in ("band", "stations", "links")]

    whole = written("whole")
    monkeypatch.setattr("plumbmap.io.packed.ROWS_AT_ONCE", 7)
    monkeypatch.setattr("plumbmap.report.review.ROWS_AT_ONCE", 3)
    monkeypatch.setattr("plumbmap.refinement.outcome.BAND_VERTICES_AT_ONCE", 100)
    parts = written("parts")
    assert parts[1] == whole[1]
    for name, drawn in json.loads(parts[0]).items():
        assert vertices_of(drawn) == vertices_of(json.loads(whole[0])[name])


def vertices_of(drawn):
    xy = np.cumsum(np.reshape(drawn["steps"], (-1, 2)), axis=0)
    return sorted(np.column_stack([np.repeat(drawn["features"], drawn["counts"]), xy]).tolist())


def test_too_many_stations_are_refused(monkeypatch):
    monkeypatch.setattr(layouts, "MAX_STATIONS", 300)
    layout_of(SHEDS * 2)
    with pytest.raises(plumbmap.InputError, match="limit is 300"):
        layout_of(GRID)


@pytest.mark.parametrize(
    ("options", "module"), [({"feature": "stream"}, "streams.method"), ({"method": "ruadl"}, "plan")]
)
def test_methods_without_regions_have_a_lower_limit(streams, image, monkeypatch, options, module):
    monkeypatch.setattr(f"plumbmap.refinement.{module}.MAX_WHOLE_STATIONS", 100)
    with pytest.raises(plumbmap.InputError, match="limit is 100"):
        plumbmap.refine(image, streams.labels, **options)


def test_too_many_features_are_refused(streams, image, monkeypatch):
    monkeypatch.setattr("plumbmap.refinement.features.MAX_FEATURES", 3)
    with pytest.raises(plumbmap.InputError, match="features; the limit is 3"):
        plumbmap.refine(image, streams.labels)


def test_the_fast_readings_match_plain_ones():
    rng = np.random.default_rng(0)
    images = rng.normal(size=(2, 90, 120)).astype(np.float32)
    points = rng.uniform(-5, 95, (30, 3, 2))
    normals = rng.normal(size=(30, 2))
    steps = np.arange(-4, 4.5, 0.5)
    plain = sample(images[0], points[:, :, None] + steps[:, None] * normals[:, None, None]).mean(1)
    assert np.isnan(plain).any() and np.allclose(across(images[0], points, normals, steps), plain, 0, 1e-4, True)

    owner = np.repeat([0, 1, 2], 10)
    points = 20 + rng.random((30, 2)) * np.array([8, 50, 9])[owner, None]
    weights = rng.normal(size=(2, 30))
    moves = np.stack(np.meshgrid(np.arange(-5, 6), np.arange(-5, 6)), axis=-1)
    values = sum(sample(image, points + moves[:, :, None]) * own for image, own in zip(images, weights))
    gaps = translations(images, points, weights, owner, 5) - np.stack(np.split(values, 3, axis=2)).sum(-1)
    assert np.ptp(gaps, axis=(1, 2)).max() < 1e-3, "they may differ by a constant"
