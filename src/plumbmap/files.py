"""Steps on files that every package shares."""

from pathlib import Path

from plumbmap.addresses import is_address, public


def split_layer(source: str | Path) -> tuple[Path, str | None]:
    """``FILE::LAYER`` names a layer wherever a vector file is taken. The path of an address has no token."""
    path, _, layer = (public(source) if is_address(source) else str(source)).partition("::")
    return Path(path), layer or None


def absolute(source: str | Path) -> str:
    """A name for the same file and layer that holds in any working folder."""
    if is_address(source):
        return public(source)
    path, layer = split_layer(source)
    return f"{path.resolve()}::{layer}" if layer else str(path.resolve())


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that it appears complete or not at all."""
    unfinished = path.with_suffix(".tmp")
    unfinished.write_bytes(content)
    unfinished.replace(path)
