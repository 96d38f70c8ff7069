"""The small jobs through the command line with no options.

With OLD set to the ``src`` folder of another release, each job is also timed with that release, straight afterwards.
"""

import os
from unittest import mock

from common import arguments, show, timed
from score_lines import score_jobs

KINDS = ["roads", "buildings", "fields", "lidar"]


def refine(folder, out, seed):
    files = folder / "image.tif", folder / "labels.gpkg"
    return timed("-m", "plumbmap", "refine", *files, "-o", out / folder.name, "--overwrite", f"--seed={seed}")


if __name__ == "__main__":
    given = arguments(__doc__, KINDS)
    jobs = given.shared / "data" / "small"
    for seed in range(given.seeds):
        for folder in sorted(path for path in jobs.iterdir() if path.name.startswith(tuple(given.only))):
            cost = refine(folder, given.out, seed)
            if "OLD" in os.environ:
                with mock.patch.dict(os.environ, PYTHONPATH=os.environ["OLD"]):
                    cost["old_seconds"] = refine(folder, given.out / "old", seed)["seconds"]
            show(folder.name, cost)
        if given.only == KINDS:
            for name, scores in score_jobs(jobs, given.out).items():
                show(name, scores)
