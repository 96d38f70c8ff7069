"""Scores of a class map and of its uncertainty, from counts that add up tile by tile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

CASES = ("accurate_certain", "accurate_uncertain", "inaccurate_certain", "inaccurate_uncertain")


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def classification(confusion: np.ndarray) -> dict[str, float]:
    """From counts by (true, predicted), with the background first. Several classes are pooled."""
    total, right = confusion.sum(), np.trace(confusion[1:, 1:])
    said, true = confusion[:, 1:].sum(), confusion[1:].sum()
    accuracy, chance = (
        ratio(np.trace(confusion), total),
        ratio(confusion.sum(0) @ confusion.sum(1).astype(float), float(total) ** 2),
    )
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
    kept, flagged = ratio(ac, ac + au), ratio(iu, ic + iu)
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

    count, hits, sure = (sums(x * known) for x in (known, right, certainty))
    case = 2 * (hits <= accuracy * count) + (sure < threshold * count - 1e-9)
    return np.bincount(case[count > 0], minlength=4)


def pavpu(cases: np.ndarray) -> dict[str, float]:
    ac, _, ic, iu = cases
    return {
        "p_accurate_given_certain": ratio(ac, ac + ic),
        "p_uncertain_given_inaccurate": ratio(iu, ic + iu),
        "pavpu": ratio(ac + iu, cases.sum()),
    }


def reliability(counts: np.ndarray) -> dict[str, Any]:
    """From counts by (background or class, percent). ECE uses 15 bins."""
    p, pixels = np.arange(101) / 100, counts.sum(0)
    n, said, found = (np.bincount(np.arange(101) // 7, w) for w in (pixels, pixels * p, counts[1]))
    return {
        "ece": ratio(np.abs(said - found).sum(), n.sum()),
        "brier": ratio(counts[0] @ p**2 + counts[1] @ (1 - p) ** 2, n.sum()),
        "reliability": [{"predicted": a / k, "observed": b / k, "pixels": k} for a, b, k in zip(said, found, n) if k],
    }


def auroc(counts: np.ndarray) -> float:
    """The chance that a wrong pixel is less sure than a right one, from counts by (wrong or right, certainty)."""
    wrong, right = counts.astype(float)
    return ratio(right @ (wrong.cumsum() - wrong / 2), wrong.sum() * right.sum())


def count(shape: tuple[int, int], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.bincount(first.astype(int) * shape[1] + second, minlength=math.prod(shape)).reshape(shape)


@dataclass(frozen=True)
class Counts:
    confusion: np.ndarray
    by_percent: np.ndarray
    by_certainty: np.ndarray
    by_extent: np.ndarray
    cases: np.ndarray
    """By (true class, case)."""
    patches: np.ndarray

    def __add__(self, other: Counts) -> Counts:
        return Counts(*map(np.add, astuple(self), astuple(other)))

    def scores(self, classes: Sequence[str]) -> dict[str, Any]:
        land, water = self.by_extent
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
            "max_extent_recall": ratio(water[1:].sum(), water.sum()),
            "max_extent_area": ratio(water[1:].sum() + land[1:].sum(), water.sum()),
            "min_extent_precision": ratio(water[3], water[3] + land[3]),
            "min_extent_area": ratio(water[3] + land[3], water.sum()),
            "confusion": self.confusion,
            "classes": per_class,
        }
