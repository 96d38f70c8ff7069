"""Calibration on held-out ground, from histograms of logits so that memory stays flat."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
from scipy import optimize, special

from plumbmap.metrics.area_interval import fit_error
from plumbmap.models.model import RECALLS, Calibration
from plumbmap.networks.sampling import Predictor
from plumbmap.training.crops import Batch, Patch

EDGES = np.linspace(-16, 16, 641)
LOGITS = (EDGES[1:] + EDGES[:-1]) / 2
SURE_PRECISION = 0.95


def histograms(predictor: Predictor, patches: Iterable[Patch], blank: list[int] | None = None) -> np.ndarray:
    """Pixels by (patch, background or class, logit of 'any class'). ``blank`` channels are zeroed first."""
    counts = []
    for patch in patches:
        image = Batch.of(patch).image.clone()
        image[:, blank or []] = 0
        logit = torch.logsumexp(predictor.logits(image)[0], dim=0).cpu().numpy().clip(LOGITS[0], LOGITS[-1])
        bins = ((logit - EDGES[0]) / (EDGES[1] - EDGES[0])).astype(int).ravel()
        share = patch.target[: predictor.classes].sum(0, dtype=float).clip(0, 1)
        counts.append([np.bincount(bins, (part * patch.weight).ravel(), len(LOGITS)) for part in (1 - share, share)])
    return np.array(counts).reshape(-1, 2, len(LOGITS))


def log_loss(counts: np.ndarray, slope: float = 1.0, offset: float = 0.0) -> float:
    logit = slope * LOGITS + offset
    return float((counts[0] @ np.logaddexp(0, logit) + counts[1] @ np.logaddexp(0, -logit)) / counts.sum())


def best_fit(counts: np.ndarray) -> tuple[float, float]:
    """Platt scaling, held weakly to the identity so that separable data cannot run away with it."""

    def cost(x: np.ndarray) -> float:
        return log_loss(counts, *x) + 1e-4 * ((x[0] - 1) ** 2 + x[1] ** 2 / 4)

    slope, offset = optimize.minimize(cost, [1.0, 0.0], bounds=[(0.05, 20), (-20, 20)]).x
    return float(slope), float(offset)


def calibrate(by_patch: np.ndarray) -> Calibration:
    """The identity, with ``pixels`` 0, if the held-out ground lacks the class or the background."""
    counts = by_patch.sum(0)
    if counts.sum(1).min() < 1:
        return Calibration()
    slope, offset = best_fit(counts)
    lower_edge = special.expit(slope * EDGES[:-1] + offset)
    false, true = counts[:, ::-1].cumsum(1)[:, ::-1]  # pixels from each bin upward
    recall, precision, f1 = true / true[0], true / np.maximum(true + false, 1e-9), 2 * true / (true + false + true[0])
    precise = np.flatnonzero(precision >= SURE_PRECISION)
    probability = special.expit(slope * LOGITS + offset)
    return Calibration(
        slope=slope,
        offset=offset,
        # For calibrated probabilities, F1 and IoU peak at a threshold of half the best F1 (Lipton et al. 2014).
        best=float(np.clip(f1.max() / 2, 0.1, 0.5)),
        sure=lower_edge[precise[0]] if len(precise) else 1.0,
        possible=tuple(lower_edge[np.flatnonzero(recall >= share)[-1]] for share in RECALLS),
        area_error=fit_error(by_patch.sum(1), probability, by_patch[:, 1].sum(1)),
        pixels=int(counts.sum()),
    )


def held_out_scores(by_patch: np.ndarray, calibration: Calibration) -> dict[str, object]:
    """IoU and a reliability curve on the ground that the calibration itself came from."""
    counts = by_patch.sum(0)
    p = special.expit(calibration.slope * LOGITS + calibration.offset)
    false, true = counts[:, p >= calibration.best].sum(1)
    tenth = np.minimum(p * 10, 9).astype(int)
    pixels, said, found = (np.bincount(tenth, w, 10) for w in (counts.sum(0), counts.sum(0) * p, counts[1]))
    curve = [{"predicted": a / n, "observed": b / n, "pixels": n} for a, b, n in zip(said, found, pixels) if n >= 1]
    return {"iou": true / max(false + counts[1].sum(), 1e-9), "reliability": curve}
