import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from plumbmap.alignment.discs import cover
from plumbmap.alignment.displacement import Design, Displacement, Sites
from plumbmap.alignment.kernel import Kernel, Pairs, Places
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, ProfileModel, offsets, ratios
from plumbmap.alignment.propagation import Likelihoods, propagate
from plumbmap.alignment.soft_labels import nearest, within
from plumbmap.geometry.area import burn
from plumbmap.grid import Window
from plumbmap.refinement.methods.papers.ruadl import gain_update, moment_likelihood
from plumbmap.refinement.methods.papers.wssdl import best_path

KERNEL, LAYER_STD = Kernel(5, 90, 1, 25, 1, 1, 1, 0.5, 15), 8.0


def places(xy):
    return Places(
        xy,
        np.arange(len(xy)) // 7,
        np.full(len(xy), 0.5),
        np.arange(len(xy))[:, None] // 7 + (0, 1),
        np.full((len(xy), 2), 0.5),
    )


def problem(count, seed=0):
    """Stations on wavy lines, a third of them blind, seeing a draw from the prior."""
    rng, t = np.random.default_rng(seed), np.arange(count)
    xy = np.column_stack([t % 150 * 6.0, t // 150 * 70 + 25 * np.sin(t / 9)])
    normals = np.column_stack([np.sin(0.5 * np.cos(t / 9)), np.cos(0.5 * np.cos(t / 9))])
    at, precision = places(xy), np.where(t // 20 % 3 == 0, 1e-6, 0.5)
    gram = (KERNEL.covariance(Pairs.of(at, at), apparent=True) + LAYER_STD**2) * (normals @ normals.T)
    value = np.linalg.cholesky(gram + 2 * np.eye(count)) @ rng.standard_normal(count)
    field = Displacement(Design(at, normals, cover(xy), KERNEL, LAYER_STD), Sites(value, precision))
    return field, np.linalg.inv(gram + np.diag(1 / precision))


@pytest.mark.parametrize(("count", "tolerance"), [(200, 1e-5), (1500, 0.4)])
def test_local_solves_match_a_dense_one(count, tolerance):
    field, inverse = problem(count)
    at, normals, value = field.design.places, field.design.normals, field.sites.value
    cross = (KERNEL.covariance(Pairs.of(at, at)) + LAYER_STD**2) * (normals @ normals.T)
    sigma = np.sqrt(np.diag(cross) - np.einsum("ij,ij->i", cross @ inverse, cross))
    assert (len(field.design.discs) > 1) == (count > 1000)
    gap = np.abs((field.mean(at) * normals).sum(1) - cross @ inverse @ value) / sigma
    assert gap.max() < tolerance and gap.mean() < tolerance / 8
    assert np.abs(field.sigma(at, normals) / sigma - 1).max() < tolerance / 4
    left_out = value - inverse @ value / np.diag(inverse)
    assert np.abs((field.cavity[0] - left_out) / np.sqrt(field.cavity[1])).max() < 2 * tolerance


def test_the_field_has_no_seam():
    field, _ = problem(1500)
    xy = np.column_stack([np.arange(0, 890, 0.25), np.full(3560, 300.0)])
    mean = field.mean(
        Places(xy, np.full(len(xy), 10**6), np.zeros(len(xy)), np.zeros(xy.shape, int), np.zeros(xy.shape))
    )
    assert np.abs(np.diff(mean, 2, axis=0)).max() < 0.002


def test_work_is_linear_in_stations():
    small, large = (cover(np.random.default_rng(0).uniform(0, 20 * n**0.5, (n, 2))) for n in (3000, 30_000))
    assert len(large) < 12 * len(small)
    assert max(len(disc.members) for disc in large) == max(len(disc.members) for disc in small)


def test_the_kernel_gradient_is_right():
    rng = np.random.default_rng(0)
    at = Places(
        rng.uniform(0, 99, (20, 2)),
        rng.integers(-2, 2, 20),
        rng.random(20),
        rng.integers(0, 5, (20, 2)),
        rng.random((20, 2)),
    )
    pairs, weights = Pairs.of(at, at), rng.normal(size=(20, 20))
    totals = [
        (Kernel(*np.exp(np.log(KERNEL) + step)).covariance(pairs, apparent=True) * weights).sum()
        for step in np.vstack([1e-2 * np.eye(8, 9), -1e-2 * np.eye(8, 9)])
    ]
    assert KERNEL.gradient(pairs, weights)[:8] == pytest.approx(np.subtract(totals[:8], totals[8:]) / 2e-2, rel=1e-3)


def test_two_parallel_candidates_do_not_average():
    xy = np.column_stack([np.arange(60) * 6.0, np.zeros(60)])
    steps = offsets(12, PROFILE_STEP_PX)
    scores = np.tile(-np.minimum((steps - 6) ** 2, (steps + 6) ** 2) / 2, (60, 1))
    scores[:15] = -((steps - 6) ** 2) / 2
    seen = Likelihoods(ProfileModel().likelihood(ratios(scores)), np.ones((0, 3, 3)))
    prior = Displacement.prior(Design(places(xy), np.tile([0.0, 1.0], (60, 1)), cover(xy), KERNEL, LAYER_STD))
    mean = propagate(prior, seen, np.zeros(60, bool), 12).mean(places(xy))
    assert np.abs(mean[:, 1] - 6).max() < 0.7


@given(st.floats(-5, 5), st.floats(0.01, 200))
def test_a_flat_profile_says_nothing(mean, variance):
    flat = Likelihoods(np.ones((1, 41), np.float32), np.ones((0, 3, 3)))
    assert flat.sites(np.array([mean]), np.array([variance])).precision[0] < 1e-5


def test_soft_labels_match_rasterised_draws():
    window, rng, x = Window(0, 0, 48, 48), np.random.default_rng(0), np.arange(-20, 70.0)
    tangent = np.array([0.96, 0.28])
    line = (4, 16) + x[:, None] * tangent
    draws = [
        burn([shapely.LineString(line + d * np.array([-0.28, 0.96])).buffer(2.5)], window)
        for d in rng.normal(0, 3, 1500)
    ]
    _, distance = nearest(line, np.tile(tangent, (len(x), 1)), window.grown(12))
    soft = window.cut(within(distance, 2.5, np.array(3.0)), window.grown(12))
    assert np.abs(soft - np.mean(draws, axis=0)).max() < 0.05


def test_the_gain_form_is_equation_8():
    prior, mean = np.array([[4.0, 1], [1, 3]]), np.array([1.0, -1])
    seen, variance = np.array([3.0, 2]), np.array([0.5, 2])
    covariance = np.linalg.inv(np.linalg.inv(prior) + np.diag(1 / variance))
    found = gain_update(mean, prior, seen, variance)
    assert np.allclose(found[0], covariance @ (np.linalg.solve(prior, mean) + seen / variance))
    assert np.allclose(found[1], covariance)


def test_moments_of_the_positive_candidates():
    mean, variance = moment_likelihood(np.array([[0, 0, 0.9, 0, 0.9], [0.1] * 5]), np.arange(-2.0, 3), 0.5)
    assert (mean[0], variance[0]) == (1, 2)
    assert variance[1] > 1e6


def test_dynamic_programming_finds_the_best_path_and_breaks_ties_to_no_shift():
    edges = np.random.default_rng(0).random((3, 3, 3))
    expected = max(np.ndindex(3, 3, 3, 3), key=lambda p: sum(edges[i, p[i], p[i + 1]] for i in range(3)))
    assert tuple(best_path(edges)) == expected
    assert best_path(np.zeros((2, 5, 5))).tolist() == [2, 2, 2]
