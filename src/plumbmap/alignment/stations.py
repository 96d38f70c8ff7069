"""Evenly spaced places along the labels at which the image is consulted."""

from dataclasses import dataclass

import numpy as np

from plumbmap.alignment.paths import Paths
from plumbmap.geometry.shapes import expand, runs

STATIONS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Stations:
    """Each station stands in the middle of a stretch of its path. Methods take the vertices' current positions."""

    paths: Paths
    path: np.ndarray
    arc: np.ndarray
    stretch: np.ndarray

    @classmethod
    def along(cls, paths: Paths, spacing: float, wanted: np.ndarray) -> Stations:
        """At least one on each ``wanted`` path, placed the same from either end."""
        counts = np.where(wanted, np.maximum(np.round(paths.length / spacing), 1), 0).astype(int)
        path, place = expand(counts)
        stretch = paths.length[path] / counts[path]
        return cls(paths, path, paths.arc[paths.first[path]] + (place + 0.5) * stretch, stretch)

    def __len__(self) -> int:
        return len(self.path)

    def __getitem__(self, index: np.ndarray | slice) -> Stations:
        return Stations(self.paths, self.path[index], self.arc[index], self.stretch[index])

    @property
    def row(self) -> np.ndarray:
        return self.paths.row[self.path]

    @property
    def vertex(self) -> np.ndarray:
        """The vertex at or before each station."""
        return np.searchsorted(self.paths.arc, self.arc, side="right") - 1

    def positions(self, xy: np.ndarray) -> np.ndarray:
        return self.paths.along(xy, self.arc)

    def spread(self, xy: np.ndarray, count: int) -> np.ndarray:
        """``count`` points evenly over each stretch: ``(station, count, 2)``."""
        return self.paths.along(
            xy, self.arc[:, None] + self.stretch[:, None] * ((np.arange(count) + 0.5) / count - 0.5)
        )

    def normals(self, xy: np.ndarray) -> np.ndarray:
        """Unit normals of the stretches, pointing out of polygons."""
        chord = self.paths.along(xy, self.arc + self.stretch / 2) - self.paths.along(xy, self.arc - self.stretch / 2)
        return unit(chord)[:, ::-1] * (-1, 1) * self.paths.outward[self.path, None]

    def across(self, shift: np.ndarray, xy: np.ndarray) -> np.ndarray:
        """The component of a per-vertex ``shift`` along each normal."""
        parts = (self[run] for run in runs(len(self), STATIONS_AT_ONCE))
        return np.concatenate([(part.positions(shift) * part.normals(xy)).sum(1) for part in parts])

    def distances(self, shift: np.ndarray) -> np.ndarray:
        """How far a per-vertex ``shift`` moves each station."""
        return np.concatenate([np.hypot(*self[run].positions(shift).T) for run in runs(len(self), STATIONS_AT_ONCE)])

    def smoothed(self, values: np.ndarray, reach: float) -> np.ndarray:
        """The mean of per-station values within ``reach`` along the same path."""
        paths = self.paths
        start, end = (paths.arc[at[self.path]] for at in (paths.first, paths.last))
        low = np.searchsorted(self.arc, np.maximum(self.arc - reach, start) - 1e-6)
        high = np.searchsorted(self.arc, np.minimum(self.arc + reach, end) + 1e-6)
        total = np.append(0, np.cumsum(values, dtype=float))
        return (total[high] - total[low]) / (high - low)

    def on_vertices(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Per-station values interpolated along each path; ``fill`` on paths without a station."""
        paths = self.paths
        low, high = np.full(len(paths.part), np.inf), np.full(len(paths.part), -np.inf)
        np.minimum.at(low, self.path, self.arc)
        np.maximum.at(high, self.path, self.arc)
        low, high = low[paths.path], high[paths.path]
        return np.where(np.isfinite(low), np.interp(np.clip(paths.arc, low, high), self.arc, values), fill)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors; (1, 0) for those of no length."""
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.where(length > 1e-9, vectors / np.maximum(length, 1e-9), (1.0, 0.0))
