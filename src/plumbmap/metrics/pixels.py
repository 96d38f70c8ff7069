"""Scores of a class map and of its uncertainty, from counts that add up tile by tile."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from plumbmap.codes import POSSIBLE, SURE

CASES = ("accurate_certain", "accurate_uncertain", "inaccurate_certain", "inaccurate_uncertain")
PERCENTS = 101
ECE_BIN_PERCENTS = 7
"""Which makes the usual 15 bins."""


def ratio(part: float, whole: float) -> float:
    """NaN where the whole is nothing."""
    return float(part / whole) if whole else math.nan


def classification(confusion: np.ndarray) -> dict[str, float]:
    """From counts by (true, predicted), with the background first. Several classes are pooled."""
    total = confusion.sum()
    right = np.trace(confusion[1:, 1:])
    said = confusion[:, 1:].sum()
    true = confusion[1:].sum()
    accuracy = ratio(np.trace(confusion), total)
    chance = ratio(confusion.sum(0) @ confusion.sum(1).astype(float), float(total) ** 2)
    return {
        "accuracy": accuracy,
        "precision": ratio(right, said),
        "recall": ratio(right, true),
        "f1": ratio(2 * right, said + true),
        "iou": ratio(right, said + true - right),
        "kappa": ratio(accuracy - chance, 1 - chance),
    }


def accuracy_versus_uncertainty(cases: Sequence[float] | np.ndarray) -> dict[str, float]:
    """He et al., Eq. 9 and 10, from counts in the order of CASES. ``avu`` is the harmonic one of their tables."""
    ac, au, ic, iu = cases
    kept = ratio(ac, ac + au)
    flagged = ratio(iu, ic + iu)
    harmonic = ratio(2 * kept * flagged, kept + flagged)
    return {"avu_accurate": kept, "avu_inaccurate": flagged, "avu": harmonic, "avu_eq9": ratio(ac + iu, sum(cases))}


def patch_cases(
    right: np.ndarray, certainty: np.ndarray, known: np.ndarray, size: int, accuracy: float, threshold: float
) -> np.ndarray:
    """Counts of CASES over patches, each judged by the mean of its known pixels (Mukhoti and Gal 2018)."""

    def sums(values: np.ndarray) -> np.ndarray:
        for _ in range(2):
            values = np.pad(values, ((0, -len(values) % size), (0, 0)))
            values = values.reshape(-1, size, values.shape[1]).sum(1, dtype=np.float32).T
        return values.astype(float)

    pixels = sums(known)
    inaccurate = sums(right * known) <= accuracy * pixels
    uncertain = sums(certainty * known) < threshold * pixels - 1e-9
    return np.bincount(case_codes(inaccurate, uncertain)[pixels > 0], minlength=len(CASES))


def case_codes(inaccurate: np.ndarray, uncertain: np.ndarray) -> np.ndarray:
    """Places in CASES, as bytes."""
    return np.uint8(2) * inaccurate + uncertain


def pavpu(cases: np.ndarray) -> dict[str, float]:
    """Patch accuracy versus patch uncertainty (Mukhoti and Gal 2018), from `patch_cases`."""
    ac, _, ic, iu = cases
    return {
        "p_accurate_given_certain": ratio(ac, ac + ic),
        "p_uncertain_given_inaccurate": ratio(iu, ic + iu),
        "pavpu": ratio(ac + iu, cases.sum()),
    }


def reliability_curve(counts: np.ndarray, probability: np.ndarray, bins: np.ndarray) -> list[dict[str, float]]:
    """From counts by (background or class, level), with each level's probability and bin. Empty bins are left out."""
    at_level = counts.sum(0)
    pixels = np.bincount(bins, at_level)
    predicted = np.bincount(bins, at_level * probability)
    observed = np.bincount(bins, counts[1])
    return [
        {"predicted": predicted[i] / pixels[i], "observed": observed[i] / pixels[i], "pixels": pixels[i]}
        for i in np.flatnonzero(pixels >= 1)
    ]


def reliability(counts: np.ndarray) -> dict[str, Any]:
    """Expected calibration error, Brier score and curve, from counts by (background or class, percent)."""
    background, positive = counts
    p = np.arange(PERCENTS) / 100
    bins = np.arange(PERCENTS) // ECE_BIN_PERCENTS
    excess = np.bincount(bins, (background + positive) * p) - np.bincount(bins, positive)
    return {
        "ece": ratio(np.abs(excess).sum(), counts.sum()),
        "brier": ratio(background @ p**2 + positive @ (1 - p) ** 2, counts.sum()),
        "reliability": reliability_curve(counts, p, bins),
    }


def auroc(counts: np.ndarray) -> float:
    """The chance that a wrong pixel is less sure than a right one, from counts by (wrong or right, certainty)."""
    wrong, right = counts.astype(float)
    return ratio(right @ (wrong.cumsum() - wrong / 2), wrong.sum() * right.sum())


def count(shape: tuple[int, int], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A table of how often each pair of codes occurs."""
    return np.bincount(first.astype(int) * shape[1] + second, minlength=math.prod(shape)).reshape(shape)


@dataclass(frozen=True)
class Counts:
    """All that the scores are made from. Those of tiles add up to those of the whole."""

    confusion: np.ndarray
    by_percent: np.ndarray
    """By (background or class, probability)."""
    by_certainty: np.ndarray
    """By (wrong or right, certainty)."""
    by_extent: np.ndarray
    """By (background or class, extent code)."""
    cases: np.ndarray
    """By (true class, case)."""
    patches: np.ndarray

    def __add__(self, other: Counts) -> Counts:
        return Counts(*map(np.add, astuple(self), astuple(other)))

    def scores(self, classes: Sequence[str]) -> dict[str, Any]:
        """Every score of a map. ``classes`` are the names, without the background."""
        positive = self.by_extent[1]
        maximum = self.by_extent[:, POSSIBLE:].sum()
        minimum = self.by_extent[:, SURE].sum()
        per_class = [
            {
                "class": name,
                "precision": ratio(self.confusion[i, i], self.confusion[:, i].sum()),
                "recall": ratio(self.confusion[i, i], self.confusion[i].sum()),
            }
            | dict(zip(CASES, self.cases[i]))
            for i, name in enumerate(["background", *classes])
        ]
        return {
            "pixels": self.confusion.sum(),
            **classification(self.confusion),
            **accuracy_versus_uncertainty(self.cases.sum(0)),
            **pavpu(self.patches),
            **reliability(self.by_percent),
            "auroc": auroc(self.by_certainty),
            "max_extent_recall": ratio(positive[POSSIBLE:].sum(), positive.sum()),
            "max_extent_area": ratio(maximum, positive.sum()),
            "min_extent_precision": ratio(positive[SURE], minimum),
            "min_extent_area": ratio(minimum, positive.sum()),
            "confusion": self.confusion,
            "classes": per_class,
        }
