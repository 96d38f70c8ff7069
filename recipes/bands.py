"""The recipe of the bands' weights, fitted on places that no packaged model was trained on.

    python recipes/bands.py TILES OUT.json

The weights minimise the pinball loss of the band's half-width at the 95% quantile of the error, each job counting
alike. Each job's longest features are also jobs by themselves. The printed coverage is with each place in turn left
out of that fit too.
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import jobs
import numpy as np
import shapely
from scipy import optimize

from plumbmap.alignment.band_variance import LONE_TERMS, OWN_TERMS
from plumbmap.alignment.bands import Z95
from plumbmap.io.vectors import read_vectors
from plumbmap.refinement.features import make_plan
from plumbmap.scenes.images import open_scene
from plumbmap.settings import RefineSettings

TERMS = OWN_TERMS + LONE_TERMS
SHARE = 0.95
PULL = 0.03
"""Toward a weight of one half for every term, since some terms are rare in a few dozen jobs."""


def measured(job):
    """For each station that is on the image: its band's terms, and its distance from the truth in pixels."""
    settings = RefineSettings(feature=job.feature)
    plan = make_plan(open_scene(job.image, settings), read_vectors(job.labels), job.name, settings, None)
    if plan.given is None or plan.adapts or plan.sample:
        return None
    with tempfile.TemporaryDirectory() as folder:
        method = plan.method(Path(folder))
        estimate = method.run(lambda _: None)
    layout = plan.layout
    truth = shapely.transform(job.truth.array, lambda xy: plan.scene.grid.to_pixels(xy, None))
    truth = np.where(shapely.get_dimensions(truth) == 2, shapely.boundary(truth), truth)
    points = shapely.points(layout.stations.positions(estimate.xy))
    seen = shapely.intersects(layout.ground, points)
    return {
        "place": job.name.rpartition("_")[0],
        "kind": f"{plan.given.name}, {'one feature' if len(job.labels) == 1 else 'several'}",
        "whole": job.whole,
        "rigid": (layout.group[layout.stations.path] >= 0)[seen].astype(int),
        "terms": np.stack([method.band_terms[name][seen] for name in TERMS], axis=1),
        "unweighted": (method.band_terms["left_out"] + method.band_terms["twin"])[seen],
        "error": shapely.distance(points, truth[layout.stations.row])[seen],
    }


def half_width(parameters, job):
    variance = (np.exp(parameters).reshape(2, -1)[job["rigid"]] * job["terms"]).sum(1)
    return Z95 * np.sqrt(variance + job["unweighted"])


def fitted(done):
    """The terms for lone features come second, so that their many jobs cannot narrow the bands of the others."""
    is_lone = np.tile(np.isin(TERMS, LONE_TERMS), 2)
    parameters = np.full(len(is_lone), -np.inf)
    parameters = refitted(parameters, ~is_lone, [job for job in done if job["whole"]])
    return refitted(parameters, is_lone, done)


def refitted(parameters, free, done):
    def having(values):
        changed = parameters.copy()
        changed[free] = values
        return changed

    def cost(values):
        misses = [job["error"] - half_width(having(values), job) for job in done]
        pinball = np.mean([np.maximum(SHARE * miss, (SHARE - 1) * miss).mean() for miss in misses])
        return pinball + PULL * np.mean((values - np.log(0.5)) ** 2)

    return having(optimize.minimize(cost, np.full(free.sum(), np.log(0.5))).x)


def report(done):
    coverage = defaultdict(list)
    for place in {job["place"] for job in done}:
        parameters = fitted([job for job in done if job["place"] != place])
        for job in (job for job in done if job["place"] == place):
            coverage[job["kind"]].append(np.mean(job["error"] < half_width(parameters, job)))
    for name, shares in sorted(coverage.items()):
        print(f"{name}: {len(shares)} jobs, mean coverage {np.mean(shares):.3f}, worst {min(shares):.2f}")


if __name__ == "__main__":
    folder, out = sys.argv[1:]
    whole = list(jobs.held_out_jobs(folder))
    singles = [single for job in whole if len(job.labels) > 1 for single in job.singly()]
    done = list(filter(None, map(measured, whole + singles)))
    report(done)
    weights = np.exp(fitted(done)).round(3).reshape(2, -1).tolist()
    named = {kind: dict(zip(TERMS, own)) for kind, own in zip(("free", "rigid"), weights)}
    Path(out).write_text(json.dumps(named, indent=2) + "\n")
