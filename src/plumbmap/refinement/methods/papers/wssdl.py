"""WssDL (Jiang et al. 2021): the best path through candidates on the normals, by dynamic programming."""

import numpy as np
from scipy import special

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.likelihood import offsets, sample
from plumbmap.refinement.corridor import Block
from plumbmap.refinement.methods.papers.along_normals import AlongNormals
from plumbmap.refinement.predictions import Logits, Predictions


def best_path(edges: np.ndarray) -> np.ndarray:
    """The candidate at each station, given scores ``(edge, from, to)``. Ties go to the middle one: no shift."""
    count = edges.shape[1]
    tie_break = -1e-4 * np.abs(np.arange(count) - count // 2)
    total, came_from = tie_break, []
    for scores in edges:
        options = total[:, None] + scores
        came_from.append(options.argmax(0))
        total = options.max(0) + tie_break
    chosen = [int(total.argmax())]
    for step in reversed(came_from):
        chosen.append(int(step[chosen[-1]]))
    return np.array(chosen[::-1])


class WssDL(AlongNormals):
    def update(self, estimate: Estimate, predictions: Predictions) -> Estimate:
        layout, stations, normals = self.layout, self.layout.stations, self.normals
        step = self.pixels(self.settings.candidate_step, 0.06 * layout.max_shift)  # 1.5 m within 25 m: 31 candidates
        steps = offsets(max(0.9 * layout.max_shift - 1e-6, step), step)
        candidates = stations.positions(layout.paths.xy)[:, None] + steps[:, None] * normals[:, None]
        single = np.nan_to_num(self.probabilities(predictions, candidates))
        following = np.minimum(np.arange(len(stations)) + 1, len(stations) - 1)
        kind, half_width = layout.roles.kind[stations.row], layout.roles.half_width[stations.row]
        edges = (single[:, :, None] + single[following][:, None]) / 2
        on_line = ~layout.paths.is_ring[stations.path]

        def take(block: Block, logits: Logits) -> None:
            p = special.expit(logits.area)
            for i in block.stations[on_line[block.stations]]:
                start, end = candidates[i][:, None], candidates[following[i]][None]
                along = start + np.linspace(0.1, 0.9, 5)[:, None, None, None] * (end - start)
                buffer = along + np.array([-2, 0, 2])[:, None, None, None, None] / 3 * half_width[i] * normals[i]
                edges[i] = np.nan_to_num(sample(p[kind[i]], logits.local(buffer))).mean((0, 1))

        predictions.each(take)
        chosen = np.zeros(len(stations), int)
        for line in np.split(np.arange(len(stations)), np.flatnonzero(np.diff(stations.path)) + 1):
            chosen[line] = best_path(edges[line[:-1]]) if len(line) > 1 else len(steps) // 2
        return self.moved(steps[chosen], np.zeros(len(stations)), single[np.arange(len(stations)), chosen])
