"""Who looks at the image on the field's behalf, and what they see."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.discs import DISC_FOOTPRINTS, FOOTPRINT_CORE, Disc, cover
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.kernel import Places
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, ProfileModel, bell, offsets, ratios

FOOTPRINT_PROFILES = ProfileModel(sharpness=1, hidden=0.01)
"""A footprint's whole outline is seldom hidden."""
SURFACES_AT_ONCE = 64


def look_length(max_shift: float) -> float:
    """The length of line that counts as one look at the image, and the default distance between stations."""
    return float(np.clip(max_shift / 3.5, 2.5, 6))


class Evidence(NamedTuple):
    """What the networks say, for every station and rigid group of a layout."""

    profiles: np.ndarray
    """(station, offset along the normal from where the label was given): likelihood ratios."""
    surfaces: np.ndarray
    """(group, y, x): log scores of each whole-pixel translation."""
    normals: np.ndarray
    """Along which the profiles were taken."""
    shown: np.ndarray
    """(station, offset): the networks' probability that the centre line or outline is there; 0 without data."""

    @property
    def looked(self) -> np.ndarray:
        """Stations that have data."""
        return self.shown.max(1) > 0

    def offset(self, estimate: Estimate) -> np.ndarray:
        """Where in its profile the estimate puts each station."""
        return (estimate.station_shift * self.normals).sum(1)

    def log_likelihood(self, estimate: Estimate, model: ProfileModel, variance: float) -> np.ndarray:
        """For each station, log ∫ N(offset, variance) · likelihood."""
        offset = self.offset(estimate)
        near = bell(offset, np.full(len(offset), variance), self.profiles.shape[1], PROFILE_STEP_PX)
        return np.log((model.likelihood(self.profiles) * near).sum(1) / near.sum(1))


@dataclass(frozen=True, eq=False)
class Observers:
    """The field sees a deforming path through its stations, and a rigid group through two: one for x, one for y."""

    layout: Layout

    @cached_property
    def group(self) -> np.ndarray:
        """Of each of the layout's stations."""
        return self.layout.group[self.layout.stations.path]

    @cached_property
    def following(self) -> np.ndarray:
        """Stations that observe nothing, and whose presence must change nothing for the others."""
        return self.layout.follows[self.layout.stations.path]

    @cached_property
    def free(self) -> np.ndarray:
        return np.flatnonzero((self.group < 0) & ~self.following)

    @property
    def has_lines(self) -> bool:
        """Whether anything that is looked for may bend."""
        return bool(len(self.free))

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique(self.group[(self.group >= 0) & ~self.following])

    @cached_property
    def stations(self) -> np.ndarray:
        """The layout's station that stands for each observer."""
        groups, first = np.unique(self.group, return_index=True)
        return np.concatenate([self.free, np.repeat(first[np.isin(groups, self.groups)], 2)])

    @property
    def group_stations(self) -> np.ndarray:
        """The station that stands for each of the `groups`."""
        return self.stations[len(self.free) :: 2]

    @cached_property
    def places(self) -> Places:
        return self.layout.station_places[self.stations]

    @cached_property
    def discs(self) -> list[Disc]:
        return cover(self.places.xy) if self.has_lines else cover(self.places.xy, 2 * DISC_FOOTPRINTS, FOOTPRINT_CORE)

    @cached_property
    def steps(self) -> np.ndarray:
        """The offsets of a profile."""
        return offsets(self.layout.max_shift, PROFILE_STEP_PX)

    def directions(self, normals: np.ndarray) -> np.ndarray:
        """Where each observer looks, given the stations' normals."""
        return np.concatenate([normals[self.free], np.tile(np.eye(2), (len(self.groups), 1))])

    def at(self, profiles: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Each profile's value at the step nearest to its station's ``offset``, which may have leading axes."""
        count = len(self.steps)
        column = np.rint((offset - self.steps[0]) / PROFILE_STEP_PX).astype(int)
        np.clip(column, 0, count - 1, out=column)
        column += np.arange(len(profiles)) * count
        return profiles.take(column)


def surface_likelihoods(layout: Layout, scores: np.ndarray) -> np.ndarray:
    """Likelihood ratios of each rigid group's translations."""
    flat = scores.reshape(len(scores), scores.shape[1] ** 2)
    likelihoods = np.empty(flat.shape, np.float32)
    for start in range(0, len(flat), SURFACES_AT_ONCE):
        own = slice(start, start + SURFACES_AT_ONCE)
        likelihoods[own] = FOOTPRINT_PROFILES.likelihood(ratios(flat[own] / look_length(layout.max_shift)))
    return likelihoods.reshape(scores.shape)
