"""How well a correction is known away from the features that it was measured on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist

from plumbmap.editing.corrected import Corrected

UNKNOWN_SHIFTS = 32
"""This many times the largest shift from any evidence, nothing is known."""
SAMPLES = 1500
FIRST_LAG_PX = 16
"""The variogram's classes of distance double from here."""
FEWEST_PAIRS = 20


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """``places`` are old places on the features within the image, with their ``shifts`` and ``rows``."""

    corrected: Corrected
    places: np.ndarray
    shifts: np.ndarray
    rows: np.ndarray

    @cached_property
    def unknown(self) -> float:
        """Sigma where nothing is known. Its band spans all that the run allowed, and any band that the run gave."""
        return max(self.corrected.max_shift_px / 2, self._of_stations.max())

    def sigma(self, xy: np.ndarray, from_line: np.ndarray, off_image: np.ndarray) -> np.ndarray:
        """σ² = σ_line² + 2γ(from_line) + u² at the new places ``xy``, but at most `unknown`.

        σ_line is that of the nearest station, and γ the variogram of the run's shifts. u grows to `unknown` with the
        distance from evidence, and as ``off_image`` goes from 0 to 1.
        """
        corrected = self.corrected
        _, nearest = cKDTree(corrected.stations_px).query(xy)
        is_evidence = corrected.seen | (self._of_stations == 0)
        from_evidence, _ = cKDTree(corrected.stations_px[is_evidence]).query(xy)
        share = np.maximum(from_evidence / (UNKNOWN_SHIFTS * corrected.max_shift_px), off_image)
        variance = self._of_stations[nearest] ** 2 + np.interp(from_line, *self._variogram)
        return np.minimum(np.sqrt(variance + (share * self.unknown) ** 2), self.unknown)

    @cached_property
    def _of_stations(self) -> np.ndarray:
        return self.corrected.layers["stations"]["sigma"].to_numpy() / self.corrected.plane.pixel_size

    @cached_property
    def _variogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Distances, and the mean squared difference along one axis between two features' shifts that far apart.

        The sample is a few compact patches, so that a large run has near pairs too.
        """
        seeds = self.places[:: len(self.places) // 10 + 1]
        _, patches = cKDTree(self.places).query(seeds, min(SAMPLES, len(self.places)))
        chosen = np.unique(patches)
        chosen = chosen[:: len(chosen) // SAMPLES + 1]
        apart = pdist(self.rows[chosen, None]) > 0
        apart |= not apart.any()
        distance = pdist(self.places[chosen])[apart]
        difference = pdist(self.shifts[chosen], "sqeuclidean")[apart] / 2
        lag = np.ceil(np.log2(np.maximum(distance / FIRST_LAG_PX, 1))).astype(int)
        counts = np.bincount(lag)
        used = counts >= FEWEST_PAIRS
        distances, squares = (np.bincount(lag, values)[used] / counts[used] for values in (distance, difference))
        return np.append(0, distances), np.maximum.accumulate(np.append(0, squares))
