"""What the published methods that move lines have in common: each line moves alone, along its original normals."""

import numpy as np
from scipy import special

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.likelihood import RIM_PX, sample
from plumbmap.refinement.corridor import Block
from plumbmap.refinement.methods.papers.base import BaseDL
from plumbmap.refinement.predictions import Logits, Predictions


class AlongNormals(BaseDL):
    def finished(self) -> bool:
        return self.settled(fewest_rounds=2)

    @property
    def normals(self) -> np.ndarray:
        return self.layout.stations.normals(self.layout.paths.xy)

    def probabilities(self, predictions: Predictions, points: np.ndarray) -> np.ndarray:
        """The class probability at ``points``, ``(station, ..., 2)``; NaN without data.

        The papers have no polygons. For an outline, the probability is that of 'class inside and none outside'.
        """
        stations, normals = self.layout.stations, self.normals
        kind, ring = self.layout.roles.kind[stations.row], self.layout.paths.is_ring[stations.path]
        out = np.full(points.shape[:-1], np.nan, np.float32)

        def take(block: Block, logits: Logits) -> None:
            for k in np.unique(kind[block.stations]):
                own, p = block.stations[kind[block.stations] == k], special.expit(logits.area[k])
                out[own] = sample(p, logits.local(points[own]))
                own = own[ring[own]]
                rim = RIM_PX * normals[own].reshape(len(own), *[1] * (points.ndim - 2), 2)
                out[own] = sample(p, logits.local(points[own] - rim)) * (1 - sample(p, logits.local(points[own] + rim)))

        predictions.each(take)
        return out

    def moved(self, offset: np.ndarray, sigma: np.ndarray, support: np.ndarray) -> Estimate:
        layout = self.layout
        shift = np.stack([layout.stations.on_vertices(column, 0.0) for column in (offset[:, None] * self.normals).T], 1)
        paths = layout.paths
        closed = paths.node[paths.first] == paths.node[paths.last]
        shift[paths.first[closed]] = shift[paths.last[closed]] = (shift[paths.first] + shift[paths.last])[closed] / 2
        shift[layout.fixed] = 0
        return Estimate(layout, shift, sigma, np.nan_to_num(support), self.start().unseen_sigma)
