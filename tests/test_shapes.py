"""What becomes of the labels' shapes under a known field."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from common import AWKWARD, layout_of
from hypothesis import given
from hypothesis import strategies as st

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.overlaps import kept_apart
from plumbmap.alignment.shaping import with_fewest_vertices
from plumbmap.alignment.untangle import untangled
from plumbmap.geometry import topology
from plumbmap.synthetic import misplace


def field_on(layout, seed, sigma, length):
    at = layout.vertex_places.xy
    return layout.allowed(shapely.get_coordinates(misplace(shapely.points(at), sigma, length, (3, 2), seed)) - at)


def shaped(shapes, seed=0, sigma=3, length=40, band=1.0, **how):
    """The shapes as they are written, and as the field alone would have them."""
    shapes = np.array(shapes, object)
    layout = layout_of(shapes, **how)
    wanted = untangled(layout, field_on(layout, seed, sigma, length))
    shift, kept = with_fewest_vertices(replace(Estimate.unmoved(layout, band), shift=wanted))
    paths = layout.paths
    return paths.only(kept).features((paths.xy + shift)[kept], shapes), paths.features(paths.xy + wanted, shapes)


def test_a_straight_line_stays_straight_under_a_wobble_smaller_than_its_band():
    line = shapely.segmentize(shapely.LineString([(50, 50), (400, 90)]), 30)
    (after,), (wobbly,) = shaped([line], sigma=0.4, length=15, band=2)
    assert len(after.coords) == len(line.coords)
    assert len(after.simplify(1e-6).coords) == 2 < len(wobbly.simplify(0.2).coords)


def test_vertices_are_added_until_the_line_is_within_its_band():
    line = shapely.LineString([(50, 50), (400, 90)])
    (loose,), (field,) = shaped([line], band=2)
    (tight,), _ = shaped([line], band=0.5)
    assert 2 < len(loose.coords) < len(tight.coords) < len(field.coords) / 2
    assert loose.hausdorff_distance(field) < 2.5 and tight.hausdorff_distance(field) < 1


@given(st.integers(0, 10**6))
def test_fewer_vertices_tear_and_cross_nothing(seed):
    lines = shapely.from_wkt([
        "LINESTRING (50 50, 150 50)", "LINESTRING (150 50, 200 90)", "LINESTRING (93 50.0005, 93 120)",
        "LINESTRING (50 48, 140 48)", "LINESTRING (50 200, 120 200, 120 202, 50 202)",
        "LINESTRING (200.0004 90, 250 95)",
    ])  # fmt: skip
    after, _ = shaped(lines, seed, sigma=5, length=15, band=3)
    assert not any(topology.changes(lines, after, 1e-3)[0].values())
    assert after[2].distance(after[0]) < 1e-9 and after[5].distance(after[1]) < 1e-9


@given(st.integers(0, 10**6))
def test_a_mesh_of_parcels_bends_and_keeps_its_borders(seed):
    parcels = [shapely.box(x + y / 3, y, x + y / 3 + 60, y + 45) for x in range(30, 300, 60) for y in (30, 75, 120)]
    assert (layout_of(parcels).group < 0).all()
    after, _ = shaped(parcels, seed, length=120)
    whole = shapely.union_all(after)
    assert shapely.is_valid(after).all() and whole.geom_type == "Polygon" and not whole.interiors
    assert whole.area == pytest.approx(shapely.area(after).sum())
    assert shapely.get_num_coordinates(after).mean() < 12


@given(st.integers(0, 10**6))
def test_footprints_never_come_to_overlap(seed):
    houses = np.array([shapely.box(x, y, x + 14, y + 10) for x in range(30, 130, 15) for y in (30, 41, 90)])
    layout = layout_of(houses, locked=np.arange(len(houses)) == 4)
    wanted = field_on(layout, seed, 2, 8)
    careless, after = (layout.paths.parts(layout.paths.xy + shift) for shift in (wanted, kept_apart(layout, wanted)))
    assert shapely.union_all(careless).area < shapely.area(houses).sum() - 1
    assert shapely.union_all(after).area == pytest.approx(shapely.area(houses).sum(), abs=0.2)
    assert after[4].equals(houses[4]) and np.median(shapely.hausdorff_distance(after, houses)) > 0.3


def test_awkward_geometries_keep_their_types():
    after, _ = shaped(AWKWARD)
    assert shapely.get_type_id(after).tolist() == shapely.get_type_id(AWKWARD).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "LINESTRING M (20 20 0, 60 25 -1.5e-07)",
        "MULTILINESTRING ZM ((20 20 5 0, 60 25 6 1), (70 30 7 2, 110 20 8 3))",
        "POLYGON M ((20 20 0, 60 25 1, 30 70 2, 20 20 3))",
    ],
)
def test_m_values_survive_being_taken_apart(text):
    shapes = shapely.from_wkt([text])
    paths = layout_of(shapes).paths
    paths = paths.only(~paths.added)
    assert paths.features(paths.given, shapes)[0].wkb == shapes[0].wkb
