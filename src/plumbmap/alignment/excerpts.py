"""Some of a layout as a layout of its own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.paths import Paths
from plumbmap.alignment.stations import Stations


class Excerpt(NamedTuple):
    """Some stations of a layout with the whole of their parts, and the numbers that those have in it."""

    layout: Layout
    vertices: np.ndarray
    stations: np.ndarray

    @classmethod
    def of(cls, whole: Layout, stations: np.ndarray, vertices: np.ndarray) -> Excerpt:
        """The stations of the first mask, and each part that has one of them or a vertex of the second mask.

        Rows keep their numbers. The coordinates in the labels' CRS are left out, since no fit reads them.
        """
        paths = whole.paths
        stations = np.flatnonzero(stations)
        present = whole.stations[stations]
        part_kept = np.zeros(len(paths.part_row), bool)
        part_kept[paths.part[np.append(present.path, paths.path[vertices])]] = True
        path_kept = part_kept[paths.part]
        path_number = np.cumsum(path_kept) - 1
        kept = np.flatnonzero(path_kept[paths.path])
        own = Paths(
            xy=paths.xy[kept],
            given=np.empty((len(kept), 0)),
            added=paths.added[kept],
            path=path_number[paths.path[kept]],
            part=(np.cumsum(part_kept) - 1)[paths.part[path_kept]],
            part_row=paths.part_row[part_kept],
            part_dimension=paths.part_dimension[part_kept],
        )
        path = path_number[present.path]
        arc = present.arc - paths.arc[paths.first[present.path]] + own.arc[own.first[path]]
        group = whole.group[path_kept]
        group[group >= 0] = np.unique(group[group >= 0], return_inverse=True)[1]
        layout = replace(whole, stations=Stations(own, path, arc, present.stretch), group=group)
        return cls(layout, kept, stations)

    def part_of(self, whole: Estimate) -> Estimate:
        """What an estimate says about these labels."""
        shift = whole.shift[self.vertices]
        return Estimate(self.layout, shift, whole.sigma[self.stations], whole.support[self.stations])

    def within(self, whole: Layout, part: Estimate) -> Estimate:
        """An estimate of the ``whole`` layout in which only these labels have moved."""
        estimate = Estimate.unmoved(whole, part.unseen_sigma)
        estimate.shift[self.vertices] = part.shift
        return replace(estimate, shift=estimate.shift[whole.paths.node])
