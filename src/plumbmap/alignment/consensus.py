"""Whether a model sees these labels at all, and under which shifts of the whole layer.

The labels are cut into pieces: short stretches of line, and rigid groups. Each scores every translation. If the model
sees the labels, neighbouring pieces agree on one. Decoys, in which each piece's scores are moved at random, show how
much agreement comes by chance.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, centred
from plumbmap.alignment.observers import Evidence, Observers, surface_likelihoods
from plumbmap.alignment.rivals import least_start_merit

PIECE_PX = 24
MOST_PIECES = 600
NEIGHBOURHOOD = 10
"""Labels within this many times the largest shift are taken to be off together."""
SLACK = 0.08
"""How far they may still differ, as a share of the largest shift."""
HIDDEN = 0.2
"""The share of pieces that may show nothing."""
DECOYS = 24
MOST_SHIFTS = 3


class Pieces(NamedTuple):
    xy: np.ndarray
    scores: np.ndarray
    """(piece, y, x): the log likelihood ratio of each whole-pixel translation."""
    layout: Layout

    @classmethod
    def of(cls, observers: Observers, evidence: Evidence) -> Pieces:
        """From evidence that was gathered around the labels as given."""
        layout = observers.layout
        stations = layout.stations
        free = observers.free[evidence.looked[observers.free]]
        steps = centred(evidence.surfaces.shape[1], 1.0)
        translations = np.stack(np.meshgrid(steps, steps), axis=-1)
        along = (stations.arc - layout.paths.arc[layout.paths.first[stations.path]]) // PIECE_PX
        breaks = np.flatnonzero((np.diff(stations.path[free]) != 0) | (np.diff(along[free]) != 0)) + 1
        stretches = np.split(free, breaks) if len(free) else []
        xy = []
        likelihoods = []
        for own in stretches[:: len(stretches) // MOST_PIECES + 1]:
            columns = np.rint((translations @ evidence.normals[own].T - observers.steps[0]) / PROFILE_STEP_PX)
            columns = columns.astype(int).clip(0, len(observers.steps) - 1)
            likelihoods.append(np.exp(np.log(evidence.profiles[own, columns]).mean(-1)))
            xy.append(layout.station_places.xy[own].mean(0))
        groups = np.flatnonzero(evidence.surfaces.any((1, 2)))
        groups = groups[:: len(groups) // MOST_PIECES + 1]
        likelihoods += list(surface_likelihoods(layout, evidence.surfaces[groups]))
        xy += list(layout.centres[observers.groups[groups]])
        stack = np.reshape(likelihoods, (-1, *translations.shape[:2]))
        blurred = ndimage.gaussian_filter(stack, max(SLACK * layout.max_shift, 1), mode="nearest", axes=(1, 2))
        blurred /= np.maximum(blurred.mean((1, 2), keepdims=True), 1)
        return cls(np.reshape(xy, (-1, 2)), np.log(HIDDEN + (1 - HIDDEN) * blurred), layout)

    def significance(self) -> float:
        """By how many standard deviations of the decoys' agreement the pieces' own is higher."""
        if not len(self.xy):
            return 0.0
        cells = (self.xy - self.xy.min(0)) // (NEIGHBOURHOOD * self.layout.max_shift)
        cell = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
        members = (cell == np.arange(cell.max() + 1)[:, None]).astype(np.float32)

        def agreement(scores: np.ndarray) -> float:
            return (members @ scores.reshape(len(scores), -1)).max(1).sum()

        rng = np.random.default_rng(0)
        decoys = []
        for _ in range(DECOYS):
            moves = rng.integers(self.scores.shape[1], size=(len(self.scores), 2))
            decoys.append(agreement(np.stack([np.roll(own, move, (0, 1)) for own, move in zip(self.scores, moves)])))
        return float((agreement(self.scores) - np.mean(decoys)) / (np.std(decoys) + 0.1))

    def shifts(self) -> list[np.ndarray]:
        """The (x, y) shifts of the whole layer that are worth starting from, the best first."""
        steps = centred(self.scores.shape[1], 1.0)
        translations = np.stack(np.meshgrid(steps, steps), axis=-1)
        prior = -(translations**2).sum(-1) / (2 * self.layout.shift_std**2)
        total = self.scores.sum(0) + prior
        peaks = total == ndimage.maximum_filter(total, 7)
        order = np.argsort(-total[peaks], kind="stable")[:MOST_SHIFTS]
        heights = total[peaks][order] - np.median(total)
        return list(translations[peaks][order[heights >= least_start_merit(self.layout) * heights[0]]])
