"""An option's files as they were given, in a form that ``run.json`` can hold and a later run can use."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from plumbmap.addresses import has_token, is_address
from plumbmap.files import absolute
from plumbmap.settings.base import IN_MEMORY

WITHHELD = " (token withheld)"


def as_argument(source: object) -> Any:
    """Whole paths and addresses, in the lists and mappings in which they came."""
    if isinstance(source, Mapping):
        return {str(name): as_argument(part) for name, part in source.items()}
    if isinstance(source, list | tuple):
        return [as_argument(part) for part in source]
    if not isinstance(source, str | Path):
        return IN_MEMORY
    return absolute(source) + WITHHELD if is_address(source) and has_token(source) else absolute(source)


def parts_of(source: object) -> Iterator[object]:
    """All that lies in lists and mappings, at any depth."""
    if isinstance(source, Mapping):
        source = list(source.values())
    if isinstance(source, list | tuple):
        for part in source:
            yield from parts_of(part)
    else:
        yield source
