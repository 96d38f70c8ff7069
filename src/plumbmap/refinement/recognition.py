"""Whether a model that was trained elsewhere sees these labels in this image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plumbmap.alignment.consensus import Pieces
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State, conditioned, contrast_of, started_at
from plumbmap.alignment.kernel import Nuisance
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import ProfileModel
from plumbmap.alignment.observers import Evidence
from plumbmap.alignment.rivals import contenders
from plumbmap.alignment.solving import on_threads
from plumbmap.inference.blocks import cores
from plumbmap.refinement.evidence import Outputs, gather

SIGNIFICANT = 3.0
"""Standard deviations by which the labels' pieces must agree better than decoys."""
SEEN = 0.08
"""The least mean probability of a centre line or outline on the fitted labels, beyond that of the ground around."""
UNMISTAKABLE = 0.2
"""The same where the labels are too few to agree on anything."""

Fit = tuple[State, Evidence]


@dataclass(frozen=True, eq=False)
class FirstLook:
    """The labels fitted to one model's predictions, from each shift of the layer that looks likely."""

    layout: Layout
    predictions: Outputs
    nuisance: Nuisance
    scaled: bool = True
    """False if the ground size of a pixel is unknown, so that anything thin and long may pass for a road."""

    @cached_property
    def initial(self) -> State:
        return State.initial(self.layout, self.nuisance)

    @cached_property
    def _as_given(self) -> Evidence:
        return gather(self.initial.observers, self.initial.estimate, self.predictions, only_to_place=True)

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces.of(self.initial.observers, self._as_given)

    @cached_property
    def fits(self) -> list[Fit]:
        """The best fit, then its rivals."""
        fits = []
        for shift in self.pieces.shifts():
            start = started_at(self.initial, shift)
            evidence = gather(start.observers, start.estimate, self.predictions, self._as_given)
            with on_threads(cores()):
                fits.append((conditioned(start, evidence, tempered=True), evidence))
        return best_first(fits)

    @cached_property
    def contrast(self) -> float:
        """That of the best fit."""
        return contrast_of(*self.fits[0])

    @cached_property
    def significance(self) -> float:
        return self.pieces.significance()

    @property
    def recognised(self) -> bool:
        return self.contrast > (SEEN if self.scaled and self.significance > SIGNIFICANT else UNMISTAKABLE)


def best_first(fits: list[Fit]) -> list[Fit]:
    """Of the fits from several starts, the best and its rivals."""
    states = [state for state, _ in fits]
    return [fits[i] for i in contenders(states, [state.agreement or 0 for state in states])]


def gain(before: Fit, after: Fit) -> float:
    """How much better adapted networks find the lines than the packaged one did, in mean log likelihood ratio.

    The adapted networks' evidence is all from ground that they never saw. Each kind of evidence favours the lines
    that were fitted to it, so both are scored on both.
    """
    lines = before[0].estimate, after[0].estimate
    return float(np.mean([_score(after[1], estimate) - _score(before[1], estimate) for estimate in lines]))


def _score(evidence: Evidence, estimate: Estimate) -> float:
    return float(evidence.log_likelihood(estimate, ProfileModel(), 1.0)[estimate.layout.visible].mean())
