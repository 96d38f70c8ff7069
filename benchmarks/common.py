"""What the benchmarks share. Each takes the folder that holds ``data/``, and an output folder."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import score_lines
import score_water

# Linux counts a parent's memory toward its child's peak, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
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


def timed(*words):
    """Seconds and peak GiB of Python run with these arguments."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, words)])
    return {"seconds": round(time.perf_counter() - start, 1), "gib": round(int(peak) / 2**20, 2)}


def flags(options):
    return [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]


def score(_, kind, given, result):
    if kind == "water":
        return {"clean": score_water.score_table(given, result)}
    return {"refine": score_lines.score_file, "small": score_lines.score_jobs}[kind](given, result)


def case(shared, name):
    """A case's folder, image and options."""
    folder = shared / "data" / "refine" / name
    description = json.loads((folder / "case.json").read_text())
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
