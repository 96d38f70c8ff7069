"""The versions that .ci/lowest tests are the lowest that the package allows."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
USERS_EXTRAS = ("distributed", "xarray")


def versions(lines, operator):
    """Each requirement's version for the operator, or None where it has none."""
    found = {}
    for requirement in map(Requirement, lines):
        bounds = (Version(bound.version) for bound in requirement.specifier if bound.operator == operator)
        found[requirement.name] = next(bounds, None)
    return found


def test_the_lowest_constraints_pin_every_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name in USERS_EXTRAS for line in project["optional-dependencies"][name]]
    pins = [line for line in (ROOT / "constraints-lowest.txt").read_text().splitlines() if not line.startswith("#")]
    assert versions(pins, "==") == versions(project["dependencies"] + extras, ">=")
