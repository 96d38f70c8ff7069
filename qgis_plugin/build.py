"""Build the QGIS plugin's zip: ``python qgis_plugin/build.py [FOLDER]``, with plumbmap installed.

The algorithms' parameters are read from the command line's options, which come from the settings classes.
"""

from __future__ import annotations

import inspect
import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import click

import plumbmap
from plumbmap.cli import app
from plumbmap.cli.options import GroupedOption
from plumbmap.settings.base import Group

PACKAGE = Path(__file__).with_name("plumbmap_qgis")
LICENCE = Path(__file__).parents[1] / "LICENSE"
RUN = ("RUN", "folder", "Folder of a run of refine or review")
ARGUMENTS = {
    "refine": [("IMAGE", "raster", "Image or DEM"), ("LABELS", "vector", "Lines or polygons to correct")],
    "review": [RUN, ("DECISIONS", "table", "Decisions: the table from the report, or an edited copy of refined")],
    "apply": [RUN, ("INPUT", "vector", "Layer to move")],
    "flood": [("IMAGE", "raster", "Sentinel-1 scene")],
}
SETTINGS = {
    "refine": plumbmap.RefineSettings,
    "review": plumbmap.ReviewSettings,
    "apply": plumbmap.ApplySettings,
    "flood": plumbmap.FloodSettings,
}
LEFT_TO_QGIS = ("out", "layer")
PLAIN_FILES = ("model", "settings")


def kind_of(option: click.Option) -> str:
    """The kind of parameter that stands for an option."""
    if option.is_flag:
        return "flag"
    if isinstance(option.type, click.Choice):
        return "choice"
    if option.name in PLAIN_FILES:
        return "file"
    if option.metavar == "DIR":
        return "files"
    if option.metavar and option.metavar.startswith("FILE"):
        return "layers" if option.multiple else "layer"
    if option.multiple:
        return "lines"
    return {click.INT: "integer", click.FLOAT: "number"}.get(option.type, "text")


def described(name: str) -> dict[str, Any]:
    """What the plugin needs to know of a command."""
    command = app.commands[name]
    fields = SETTINGS[name].model_fields
    options = []
    for option in command.params:
        if not isinstance(option, GroupedOption) or option.name in LEFT_TO_QGIS:
            continue
        field = fields.get(str(option.name))
        options.append({
            "name": str(option.name).upper(),
            "kind": kind_of(option),
            "title": str(option.name).replace("_", " ").capitalize(),
            "help": option.help,
            "flag": option.opts[0],
            "off": next(iter(option.secondary_opts), None),
            "default": None if field is None or option.multiple else field.default,
            "choices": list(getattr(option.type, "choices", ())),
            "advanced": option.group is not Group.MAIN,
        })  # fmt: skip
    arguments = [{"name": each, "kind": kind, "title": title} for each, kind, title in ARGUMENTS[name]]
    return {"name": name, "help": inspect.cleandoc(command.help or ""), "arguments": arguments, "options": options}


def build(folder: Path) -> Path:
    """Write the zip into ``folder``."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{PACKAGE.name}-{plumbmap.__version__}.zip"
    made = {
        "metadata.txt": (PACKAGE / "metadata.txt").read_text("utf-8").format(version=plumbmap.__version__),
        "commands.json": json.dumps([described(name) for name in ARGUMENTS], indent=1),
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in [*sorted(PACKAGE.glob("*.py")), LICENCE]:
            archive.write(file, f"{PACKAGE.name}/{file.name}")
        for name, text in made.items():
            archive.writestr(f"{PACKAGE.name}/{name}", text)
    return path


if __name__ == "__main__":
    print(build(Path(sys.argv[1] if len(sys.argv) > 1 else "dist")))
