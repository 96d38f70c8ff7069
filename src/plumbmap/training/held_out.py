"""Scores and calibration on held-out ground, from histograms of logits so that memory stays flat."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import optimize, special

from plumbmap.metrics.area_interval import fit_error
from plumbmap.metrics.pixels import reliability_curve
from plumbmap.models.calibration import any_class, calibrated_logit
from plumbmap.models.model import RECALLS, Calibration
from plumbmap.networks.sampling import Predictor
from plumbmap.settings import PredictSettings
from plumbmap.training.crops import Batch, Patch

EDGES = np.linspace(-16, 16, 641)
LOGITS = (EDGES[1:] + EDGES[:-1]) / 2
"""The middles of the histograms' bins."""
SURE_PRECISION = 0.95
USUAL_CERTAINTY = PredictSettings().certainty
IDENTITY_PULL = 1e-4
"""Holds Platt scaling weakly to the identity, so that separable data cannot run away with it."""
SLOPES = (0.05, 20)
OFFSETS = (-20, 20)
BEST_THRESHOLDS = (0.1, 0.5)
CURVE_BINS = 10


def logit_of(predictor: Predictor, patch: Patch, blank: Sequence[int] = ()) -> np.ndarray:
    """Of 'any class', by (row, col). ``blank`` channels are zeroed first."""
    image = Batch.of(patch).image.clone()
    image[:, list(blank)] = 0
    return any_class(predictor.logits(image)[0])[0].cpu().numpy()


def histograms(predictor: Predictor, patches: Iterable[Patch], blank: Sequence[int] = ()) -> np.ndarray:
    """Pixels by (patch, background or class, `logit_of`)."""
    counts = []
    for patch in patches:
        logit = logit_of(predictor, patch, blank).clip(LOGITS[0], LOGITS[-1])
        bins = ((logit - EDGES[0]) / (EDGES[1] - EDGES[0])).astype(int).ravel()
        share = patch.target[: predictor.classes].sum(0, dtype=float).clip(0, 1)
        counts.append([np.bincount(bins, (part * patch.weight).ravel(), len(LOGITS)) for part in (1 - share, share)])
    return np.array(counts).reshape(-1, 2, len(LOGITS))


def log_loss(counts: np.ndarray, calibration: Calibration) -> float:
    """The mean of -log p(truth), from pixels by (background or class, logit)."""
    background, positive = counts
    logit = calibrated_logit(LOGITS, calibration)
    return float((background @ np.logaddexp(0, logit) + positive @ np.logaddexp(0, -logit)) / counts.sum())


def iou(counts: np.ndarray, calibration: Calibration) -> float:
    """Of the best estimate."""
    false, true = counts[:, _probability(LOGITS, calibration) >= calibration.best].sum(1)
    return float(true / max(false + counts[1].sum(), 1e-9))


def platt_scaling(counts: np.ndarray) -> Calibration:
    """The slope and offset of least log loss. The thresholds are not set."""

    def cost(parameters: np.ndarray) -> float:
        slope, offset = parameters
        penalty = IDENTITY_PULL * ((slope - 1) ** 2 + offset**2 / 4)
        return log_loss(counts, Calibration(slope=slope, offset=offset)) + penalty

    slope, offset = optimize.minimize(cost, [1.0, 0.0], bounds=[SLOPES, OFFSETS]).x
    return Calibration(slope=slope, offset=offset)


def calibrate(by_patch: np.ndarray) -> Calibration:
    """The identity, with ``pixels`` 0, if the held-out ground lacks the class or the background."""
    counts = by_patch.sum(0)
    if counts.sum(1).min() < 1:
        return Calibration()
    scaling = platt_scaling(counts)
    false, true = _from_each_threshold(counts)
    precision = true / np.maximum(true + false, 1e-9)
    f1 = 2 * true / (true + false + true[0])
    precise = _probability(EDGES[:-1], scaling)[precision >= SURE_PRECISION]
    calibration = Calibration(
        slope=scaling.slope,
        offset=scaling.offset,
        # For calibrated probabilities, F1 and IoU peak at a threshold of half the best F1 (Lipton et al. 2014).
        best=float(np.clip(f1.max() / 2, *BEST_THRESHOLDS)),
        sure=precise[0] if len(precise) else 1.0,
        possible=recall_thresholds(counts, scaling),
        pixels=int(counts.sum()),
    )
    return with_area_error(calibration, by_patch)


def with_area_error(calibration: Calibration, by_patch: np.ndarray) -> Calibration:
    """The same thresholds, with an area range that covers the held-out patches as it will be published."""
    area = by_patch.sum(1)
    probability = _probability(LOGITS, calibration)
    thresholds = reversed(calibration.thresholds(USUAL_CERTAINTY))
    extents = np.stack([area @ (probability >= threshold) for threshold in thresholds])
    error = fit_error(area, probability.round(2), by_patch[:, 1].sum(1), extents)  # the layer holds whole percents
    return calibration.model_copy(update={"area_error": error})


def recall_thresholds(counts: np.ndarray, scaling: Calibration) -> tuple[float, ...]:
    """The probability from which each share of the class in RECALLS is kept."""
    thresholds = _probability(EDGES[:-1], scaling)
    true = _from_each_threshold(counts)[1]
    return tuple(float(thresholds[true / true[0] >= share][-1]) for share in RECALLS)


def _from_each_threshold(counts: np.ndarray) -> np.ndarray:
    """Pixels of background and of the class, from each bin upward."""
    return counts[:, ::-1].cumsum(1)[:, ::-1]


def held_out_scores(counts: np.ndarray, calibration: Calibration) -> dict[str, object]:
    """IoU and a reliability curve."""
    probability = _probability(LOGITS, calibration)
    bins = np.minimum(probability * CURVE_BINS, CURVE_BINS - 1).astype(int)
    return {"iou": iou(counts, calibration), "reliability": reliability_curve(counts, probability, bins)}


def _probability(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    return special.expit(calibrated_logit(logits, calibration))
