"""From the list of files on a command line to the image and the labels."""

from collections.abc import Sequence

from plumbmap.addresses import is_address
from plumbmap.errors import InputError

Files = str | list[str | dict[str, str]]


def image(paths: Sequence[str], bands: Sequence[str]) -> Files:
    """The image that ``paths`` and the values of ``--band`` make up."""
    named = []
    for item in bands:
        name, _, path = item.partition("=")
        if not name or not path or is_address(item):
            raise InputError(f"--band takes NAME=FILE, not {item!r}.")
        named.append({name: path})
    if len(paths) == 1 and not named:
        return paths[0]
    return [*paths, *named]


def image_and_labels(paths: Sequence[str], bands: Sequence[str]) -> tuple[Files, str | None]:
    """The last path is the labels, if any image is left without it."""
    if paths and (len(paths) > 1 or bands):
        return image(paths[:-1], bands), paths[-1]
    return image(paths, bands), None
