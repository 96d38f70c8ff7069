"""The background away from any feature: where a network errs on it, and how much of it a scene has.

Vector labels teach only the ground along them, and a model is then used on whole scenes. Its crops seldom showed the
yard or car park a little further off, and the class is far more common in its held-out ground than in a scene.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from scipy import ndimage, special

from plumbmap.networks.sampling import Predictor
from plumbmap.training.crops import Patch
from plumbmap.training.held_out import EDGES, histograms, logit_of

FAINTEST_TARGET = 0.02
"""Of a feature's uncertain edge."""
RIM_PX = 2
"""So near to a feature, a network that finds it too wide errs once for each feature, however much ground there is."""
NARROWEST_ALARM_PX = 3
ALARM_STEP_PX = 4
CLEAR_SHARE = 0.25
"""Of the class, the part with the highest logits."""
MOST_DILUTION = 10.0
"""A scene in which the network finds nothing does not show that there is nothing."""

type Patches = Callable[[], Iterator[Patch]]


def is_plain(patch: Patch) -> np.ndarray:
    """The taught pixels that are clear of every feature."""
    is_near = ndimage.maximum_filter(patch.target.max(0) >= FAINTEST_TARGET, 2 * RIM_PX + 1)
    return (patch.weight > 0) & ~is_near


def false_alarms(predictor: Predictor, patches: Sequence[Patch], count: int, seed: int) -> np.ndarray:
    """``count`` rows of (patch, row, col), drawn from plain ground by the probability of the class there.

    There are none if no such ground is taught.
    """
    alarms = [_alarm(predictor, patch) for patch in patches]
    rows = [np.insert(ALARM_STEP_PX * np.argwhere(alarm), 0, i, axis=1) for i, alarm in enumerate(alarms)]
    places = np.concatenate(rows)
    if not len(places):
        return places
    weights = np.concatenate([alarm[alarm > 0] for alarm in alarms], dtype=float)
    return np.random.default_rng(seed).choice(places, count, p=weights / weights.sum())


def _alarm(predictor: Predictor, patch: Patch) -> np.ndarray:
    probability = special.expit(logit_of(predictor, patch))
    alarm = ndimage.minimum_filter(probability * is_plain(patch), NARROWEST_ALARM_PX)
    return alarm[::ALARM_STEP_PX, ::ALARM_STEP_PX].copy()


def as_in_scene(predictor: Predictor, held: Patches, scene: Iterable[Patch]) -> Patches:
    """The ``held`` patches, with more weight on plain ground, until clear finds are as rare as in the ``scene``.

    The scene needs no labels. All its clear finds are taken for the class, which bounds the class's share from above
    (Blanchard, Lee and Scott 2010). So features that the labels lack do not count against the model.

        dilution = share of the held-out ground that is clear / share of the scene that is clear
    """
    counts = histograms(predictor, held()).sum(0)
    in_scene = histograms(predictor, scene).sum((0, 1))
    if not counts[1].any() or not in_scene.any():
        return held
    clear_bin = np.searchsorted(counts[1].cumsum(), (1 - CLEAR_SHARE) * counts[1].sum())
    share_held = counts[:, clear_bin:].sum() / counts.sum()
    share_in_scene = in_scene[clear_bin:].sum() / in_scene.sum()
    dilution = share_held / max(share_in_scene, share_held / MOST_DILUTION)
    if dilution <= 1:
        return held
    fillers = [is_plain(patch) & (logit_of(predictor, patch) < EDGES[clear_bin]) for patch in held()]
    extra = (dilution - 1) * counts.sum() / max(sum(map(np.count_nonzero, fillers)), 1)

    def diluted(patch: Patch, filler: np.ndarray) -> Patch:
        return patch._replace(weight=(patch.weight + extra * filler) / dilution)

    return lambda: map(diluted, held(), fillers)
