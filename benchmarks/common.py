"""What the benchmarks share. Each takes the folder that holds ``data/``, and an output folder."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

# Linux counts a parent's memory toward its child's peak, so a small process stands between.
LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
gib = used.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
print(json.dumps({"seconds": time.perf_counter() - start, "cpu_seconds": used.ru_utime + used.ru_stime, "gib": gib}))
"""


def arguments(description, choices):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=lambda text: Path(text).resolve())
    parser.add_argument("out", type=lambda text: Path(text).resolve())
    parser.add_argument("only", nargs="*", help=f"any of {', '.join(choices)}; default: all")
    parser.add_argument("--seeds", type=int, default=1)
    found = parser.parse_args()
    found.only = found.only or list(choices)
    found.out.mkdir(parents=True, exist_ok=True)
    return found


def timed(*words, source=None):
    """Seconds, CPU seconds and peak GiB of Python with these arguments, and the release in ``source`` if given."""
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    launch = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, words)]
    cost = json.loads(subprocess.check_output(launch, env=environment))
    return {name: round(value, 2) for name, value in cost.items()}


def best_of(runs):
    """The least times of several results of `timed`, and the most memory."""
    return {key: (max if key == "gib" else min)(run[key] for run in runs) for key in runs[0]}


def flags(options):
    return [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]


def case(shared, name):
    """A case's folder, image and options."""
    folder = shared / "data" / "refine" / name
    description = json.loads((folder / "case.json").read_text(encoding="utf-8"))
    return folder, (folder / description["image"]).resolve(), description["options"]


def chips(shared, *names):
    """Water tables with absolute paths."""
    folder = shared / "data" / "water"
    table = pd.concat([pd.read_csv(folder / f"{name}.csv") for name in names])
    return table.assign(**{column: [str(folder / path) for path in table[column]] for column in ("image", "labels")})


def saved(table, path):
    if not path.exists():  # a rewritten table would look like new input, and stop a run from resuming
        table.to_csv(path, index=False)
    return path


def show(name, values):
    print(name, json.dumps(values, default=float), flush=True)
