"""Generated terrain whose channels are known, with road fills, a lake and noise. No flow routing goes into it."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import cKDTree

from plumbmap.synthetic import Labelled, labelled, misplace, noise

GRADIENT = 0.01
"""Of the main stream, in metres per metre. Tributaries are three times as steep."""
FILL_HEIGHT_M = 3.0
FREEBOARD_M = 1.5


@dataclass(frozen=True)
class Valleys:
    """A meandering stream that flows down the image, and four tributaries. Lengths are in pixels."""

    size: int = 320
    pixel_size: float = 2.0
    """In metres."""
    wall_slope: float = 0.3
    floor: float = 0.0
    """Half the width of the flood plain."""
    channel_m: float = 0.0
    """The depth of a channel cut into the floor."""
    noise_m: float = 0.05
    fills: tuple[float, ...] = ()
    """The rows at which a road crosses the main valley."""
    dam: float | None = None
    """The row of a dam that holds a lake."""
    error: float = 3.0
    generalised: float = 3.0
    """The tolerance to which the labels are simplified."""
    seed: int = 0

    def make(self) -> Labelled:
        """The DEM, the labels and the true channels: three reaches of the main stream, then the tributaries."""
        rng = np.random.default_rng(self.seed)
        lines, beds = self._channels(rng)
        heights = self._ground(lines, beds)
        heights += self.noise_m * (noise(rng, self.size, 0.7) + noise(rng, self.size, 4)) / np.sqrt(2)
        heights = self._built_on(heights, np.concatenate(lines[:3]), np.concatenate(beds[:3]))
        truth = np.array([shapely.LineString(line) for line in lines])
        labels = misplace(shapely.simplify(truth, self.generalised), self.error, 60, seed=self.seed)
        return labelled(heights[None], ("elevation",), self.pixel_size, labels, truth)

    def _channels(self, rng: np.random.Generator) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Points along each reach, and the height of the bed at them."""
        nodes = self.size * np.column_stack([rng.normal(0.5, 0.03, 4), [0.06, 0.4, 0.7, 0.94]])
        lines = [_meandering(rng, start, end) for start, end in zip(nodes[:-1], nodes[1:])]
        beds: list[np.ndarray] = []
        for line in lines:
            beds.append((beds[-1][-1] if beds else 200) - GRADIENT * self.pixel_size * _arc(line))
        for reach in (0, 1):
            for side in (-1, 1):
                mouth = lines[reach][-1]
                line = _meandering(rng, mouth + self.size * np.array([0.38 * side, -0.15]), mouth)
                lines.append(line)
                beds.append(beds[reach][-1] + 3 * GRADIENT * self.pixel_size * (_arc(line)[-1] - _arc(line)))
        return lines, beds

    def _ground(self, lines: list[np.ndarray], beds: list[np.ndarray]) -> np.ndarray:
        centres = np.indices((self.size, self.size))[::-1].reshape(2, -1).T + 0.5
        distance, nearest = cKDTree(np.concatenate(lines)).query(centres)
        bed = ndimage.gaussian_filter(np.concatenate(beds)[nearest].reshape(self.size, -1), 2, mode="nearest")
        distance = distance.reshape(bed.shape)
        walls = self.wall_slope * self.pixel_size * (np.hypot(np.maximum(distance - self.floor, 0), 1) - 1)
        return bed + walls + self.channel_m * (1 - np.exp(-(distance**2) / 4))

    def _built_on(self, heights: np.ndarray, main: np.ndarray, bed: np.ndarray) -> np.ndarray:
        rows = np.arange(self.size)[:, None] + 0.5

        def crest(row: float) -> float:
            return bed[np.abs(main[:, 1] - row).argmin()] + FILL_HEIGHT_M

        for row in (*self.fills, self.dam) if self.dam else self.fills:
            beyond_road_m = np.maximum(np.abs(rows - row) - 2, 0) * self.pixel_size
            heights = np.maximum(heights, crest(row) - beyond_road_m / 2)
        if self.dam:
            heights = np.where(rows < self.dam, np.maximum(heights, crest(self.dam) - FREEBOARD_M), heights)
        return heights


def _arc(line: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.hypot(*np.diff(line, axis=0).T)))


def _meandering(rng: np.random.Generator, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    chord = end - start
    length = np.hypot(*chord)
    share = np.linspace(0, 1, int(3 * length))[:, None]
    waves = [
        amplitude * np.sin(2 * np.pi * share * length / wavelength + rng.uniform(0, 2 * np.pi))
        for amplitude, wavelength in ((2.5, rng.uniform(24, 34)), (4, rng.uniform(50, 80)))
    ]
    aside = sum(waves) * np.tanh(8 * share * (1 - share))
    return np.vstack([start, (start + share * chord + aside * chord[::-1] * (1, -1) / length)[1:-1], end])
