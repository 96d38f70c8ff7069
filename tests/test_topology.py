"""The network check."""

import numpy as np
import pytest
import shapely
from common import AWKWARD

from plumbmap.geometry import topology

TOLERANCE = 0.02


def lines(*paths):
    return np.array([shapely.LineString(path) for path in paths])


def faults(before, after):
    counts, rows = topology.changes(before, after, TOLERANCE)
    return {name: count for name, count in counts.items() if count}, rows.tolist()


@pytest.mark.parametrize("main", [[(0, 0), (100, 0)], [(0, 0), (50, 0), (100, 0)]], ids=["no vertex", "shared vertex"])
@pytest.mark.parametrize("gap", [0, 0.012, -0.012])
def test_an_end_on_another_lines_interior_is_a_junction(main, gap):
    before = lines([(200, 0), (200, 9)], main, [(40, 30), (50, gap)])
    assert topology.describe(before, TOLERANCE) == {"junctions": 1, "loose_ends": 5, "crossings": 0, "invalid": 0}
    for end in ((58, 0), (50, 0.01), (50, -0.01)):
        assert faults(before, lines([(200, 0), (200, 9)], main, [(40, 30), end])) == ({}, [])
    assert faults(before, lines([(200, 0), (200, 9)], main, [(40, 30), (50, 0.1)])) == ({"junctions_torn": 1}, [1, 2])
    overshot = lines([(200, 0), (200, 9)], main, [(40, 30), (50, -1)])
    assert faults(before, overshot) == ({"junctions_torn": 1, "new_crossings": 1}, [1, 2])


def test_a_near_miss_is_no_junction():
    before = lines([(0, 0), (100, 0)], [(50, 30), (50, 0.05)])
    assert topology.describe(before, TOLERANCE)["junctions"] == 0
    assert faults(before, lines([(0, 0), (100, 0)], [(50, 30), (50, 3)])) == ({}, [])


def test_two_ends_on_one_point_of_a_line_are_one_junction():
    shapes = lines([(0, 0), (100, 0)], [(50, 30), (50, 0)], [(50, -30), (50.005, 0)])
    assert topology.describe(shapes, TOLERANCE) == {"junctions": 1, "loose_ends": 4, "crossings": 0, "invalid": 0}


@pytest.mark.parametrize("x", [0, 0.005, 0.01, 0.015])
def test_ends_within_rounding_meet_wherever_they_lie(x):
    shapes = lines([(-9, 0), (x, 0)], [(x + 0.008, 0), (9, 0)], [(x, 0.008), (0, 9)])
    assert topology.describe(shapes, TOLERANCE) == {"junctions": 1, "loose_ends": 3, "crossings": 0, "invalid": 0}
    assert faults(shapes, shapes) == ({}, [])


def test_a_line_that_ends_on_another_may_still_cross_it_elsewhere():
    shapes = lines([(0, 0), (100, 0)], [(20, -5), (20, 5), (50, 0)])
    assert topology.describe(shapes, TOLERANCE) == {"junctions": 1, "loose_ends": 3, "crossings": 1, "invalid": 0}


@pytest.mark.parametrize("gap", [0, 0.01, -0.01])
def test_borders_within_rounding_are_shared(gap):
    def parcels(left):
        return np.array([shapely.box(0, 0, 100, 100), shapely.box(left, 0, 200, 100)])

    before = parcels(100 + gap)
    assert faults(before, parcels(100 - gap)) == ({}, [])
    assert faults(before, parcels(100.1)) == ({"borders_torn": 1}, [0, 1])
    assert faults(before, parcels(99.9)) == ({"borders_torn": 1, "new_overlaps": 1}, [0, 1])


@pytest.mark.parametrize("shapes", [AWKWARD, AWKWARD[5:7], AWKWARD[-2:], AWKWARD[:0]])
def test_what_did_not_move_has_no_new_fault(shapes):
    assert faults(shapes, shapes) == ({}, [])
    assert topology.describe(shapes, TOLERANCE)["junctions"] == 0
