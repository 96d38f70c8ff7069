"""Write ``api/options.py`` from the settings classes. Run it after adding or changing a setting."""

import inspect
import subprocess
import sys
import textwrap
from pathlib import Path

from plumbmap import settings
from plumbmap.api.keywords import meaning, type_text
from plumbmap.settings import editing

TARGET = Path(__file__).parents[1] / "src" / "plumbmap" / "api" / "options.py"
HEADER = '''\
"""The keywords of the public functions, for editors and type checkers.

Written by ``python scripts/write_options.py`` from the settings classes. Change those, not this file.
"""

from typing import Literal, TypedDict

from plumbmap.settings import Vectors

type ListOrTuple[Item] = list[Item] | tuple[Item, ...]
'''
DOCSTRING_WIDTH = 110


def options_name(kind: type) -> str:
    return "TypedDict" if kind is settings.Settings else kind.__name__.replace("Settings", "Options")


def class_source(kind: type[settings.Settings]) -> str:
    bases = ", ".join(map(options_name, kind.__bases__))
    lines = [f"class {options_name(kind)}({bases}, total=False):", f'    """{kind.__doc__}"""', ""]
    for name in inspect.get_annotations(kind):
        field = kind.model_fields[name]
        text = "\n    ".join(textwrap.wrap(meaning(field), DOCSTRING_WIDTH))
        lines += [f"    {name}: {type_text(field)}", f'    """{text}"""']
    return "\n".join(lines) + "\n"


def source() -> str:
    """The module, before formatting."""
    values = [*vars(editing).values(), *vars(settings).values()]
    classes = dict.fromkeys(value for value in values if isinstance(value, type))
    kinds = [kind for kind in classes if issubclass(kind, settings.Settings) and kind is not settings.Settings]
    return "\n\n".join([HEADER, *map(class_source, kinds)])


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", TARGET], check=True)
