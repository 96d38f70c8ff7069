"""The least error that georeferencing a whole layer by hand could leave: one shift, or one affine transformation.

Both are fitted to the reference itself, which nobody has in practice, so they flatter the work by hand.
"""

import json

import numpy as np
import shapely
from common import arguments, show
from scipy import optimize
from score_lines import by_kind, score_shapes, shapes_of

from plumbmap.metrics import position

POINTS = 2000
"""As many as are fitted. The score then uses all."""
THINNING = 20
"""They are drawn from this many times more, so that even small features have points on all sides."""
TERMS = {"shift": 1, "affine": 3}
"""Of each coordinate's polynomial: 1, x, y."""


def best_fit(labels, reference, terms):
    """The labels, moved by the polynomial that brings them closest to their rows of the reference."""
    corners = shapely.total_bounds(labels).reshape(2, 2)
    step = shapely.length(labels).sum() / (POINTS * THINNING)
    _, points, rows = position.distances(labels, labels, step, by_row=True)
    drawn = np.random.default_rng(0).choice(len(points), POINTS, replace=False)
    xy = shapely.get_coordinates(points[drawn])
    targets = np.where(shapely.get_dimensions(reference) == 2, shapely.boundary(reference), reference)[rows[drawn]]

    def moved(xy, weights):
        relative = (xy - corners.mean(0)) / np.ptp(corners, axis=0)
        basis = np.column_stack([np.ones(len(xy)), relative])
        return xy + basis[:, :terms] @ weights.reshape(terms, 2)

    def error(weights):
        return shapely.distance(shapely.points(moved(xy, weights)), targets).mean()

    start = np.zeros((terms, 2))
    start[0] = np.mean(middles(reference) - middles(labels), axis=0)
    weights = optimize.minimize(error, start.ravel(), options={"eps": 1e-3, "gtol": 1e-3}).x
    return shapely.transform(labels, lambda xy: moved(xy, weights))


def middles(shapes):
    """The (x, y) of each centroid."""
    return shapely.get_coordinates(shapely.centroid(shapes))


def errors_by_hand(case):
    """The mean error of a case's labels as given, and after each kind of fit."""
    labels = shapes_of(case / "labels.gpkg")
    reference = shapes_of(case / "reference.gpkg")
    scores = {name: score_shapes(case, best_fit(labels, reference, terms)) for name, terms in TERMS.items()}
    return {"before": scores["shift"]["error_before"]} | {name: each["error"] for name, each in scores.items()}


def is_fitted(case):
    """Whether the reference has a row for each label, and differs from it."""
    description = json.loads((case / "case.json").read_text(encoding="utf-8"))
    return description["matched"] and not case.name.endswith("_exact")


if __name__ == "__main__":
    given = arguments(__doc__, ["small", "refine"])
    for part in given.only:
        cases = filter(is_fitted, sorted((given.shared / "data" / part).iterdir()))
        errors = {case.name: errors_by_hand(case) for case in cases}
        for name, own in errors.items():
            show(name, own)
        if part == "small":
            for fit in TERMS:
                show(fit, by_kind({name: own[fit] / own["before"] for name, own in errors.items()}))
