from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from plumbmap.models.calibration import calibrated_logit
from plumbmap.training.crops import Patch
from plumbmap.training.held_out import calibrate, histograms
from plumbmap.training.plain_ground import as_in_scene, false_alarms

PLAIN_SIGHT = SimpleNamespace(classes=1, logits=lambda image: image)
"""A network whose logit is the image."""


def test_false_alarms_are_sought_on_taught_background_only():
    """A house with a rim, a yard that passes for one, and a house without a label."""
    image = np.full((1, 64, 96), -20.0)
    image[:, 8:32, 8:32] = image[:, 40:60, 30:50] = image[:, 10:30, 70:90] = 5
    target = np.zeros((1, 64, 96))
    target[:, 10:30, 10:30] = 1
    taught = np.tile(np.arange(96) < 64, (64, 1))
    house_alone = Patch(image, target, target[0] > 0)
    patch, row, col = false_alarms(PLAIN_SIGHT, [house_alone, Patch(image, target, taught)], 50, seed=0).T
    assert len(patch) == 50 and set(patch) == {1}
    assert set(row) <= set(range(40, 60)) and set(col) <= set(range(30, 50))
    assert not len(false_alarms(PLAIN_SIGHT, [house_alone], 50, seed=0))


def faint_road(share, seed):
    """Ground of which a road is this share. The road shows, but some of the rest looks like it."""
    target = np.zeros((1, 1000, 200))
    target[:, : round(share * 1000)] = 1
    image = np.random.default_rng(seed).normal(3 * target - 2, 1)
    return Patch(image, target, np.ones((1000, 200), bool))


def mean_probability(scene, held):
    calibration = calibrate(histograms(PLAIN_SIGHT, held()))
    return special.expit(calibrated_logit(scene.image, calibration)).mean()


@pytest.mark.parametrize(("share", "excess"), [(0.03, 2), (0.2, 0.9)])
def test_probabilities_fit_the_scene_and_not_the_ground_along_the_labels(share, excess):
    along_labels = partial(iter, [faint_road(0.2, seed=0)])
    scene = faint_road(share, seed=1)
    unlabelled = scene._replace(target=0 * scene.target)
    held = as_in_scene(PLAIN_SIGHT, along_labels, [unlabelled])
    assert mean_probability(scene, held) == pytest.approx(share, rel=0.1)
    assert mean_probability(scene, along_labels) > excess * share


def test_a_scene_that_is_richer_than_the_labelled_ground_raises_no_probability():
    along_labels = partial(iter, [faint_road(0.1, seed=0)])
    assert as_in_scene(PLAIN_SIGHT, along_labels, [faint_road(0.5, seed=1)]) is along_labels
