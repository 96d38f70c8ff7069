"""Fonts for names in any script."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fontTools.unicodedata import script, script_name
from matplotlib import font_manager
from matplotlib.ft2font import FaceFlags, FT2Font

from plumbmap.notices import warn

BASE_FAMILY = "DejaVu Sans"
"""Comes with Matplotlib. It has Latin, Greek, Cyrillic, Hebrew, Arabic and a few more."""
CJK_SCRIPTS = ("Hani", "Hira", "Kana", "Hang", "Bopo")
NO_SCRIPT = ("Zyyy", "Zinh", "Zzzz")


@dataclass(frozen=True)
class Fonts:
    """Font files that together write some texts, and the characters that no installed font has."""

    fallbacks: tuple[str, ...]
    lacking: frozenset[str]

    @classmethod
    def covering(cls, texts: Iterable[str]) -> Fonts:
        """Looks through the machine's fonts only for characters that the base font lacks."""
        base = FT2Font(font_manager.findfont(font_manager.FontProperties(family=BASE_FAMILY, weight="bold")))
        lacking = _absent(base, {c for text in texts for c in text if unicodedata.category(c)[0] not in "CZ"})
        fallbacks = []
        # Matplotlib's own list of fonts is cached on disk, and misses those that were installed since.
        for path in sorted(font_manager.findSystemFonts(), key=_preference) if lacking else ():
            font = _scalable(path)
            if font and (rest := _absent(font, lacking)) != lacking:
                _register(path)
                fallbacks.append(path)
                lacking = rest
            if not lacking:
                break
        return cls(tuple(fallbacks), frozenset(lacking))

    @property
    def style(self) -> dict[str, Any]:
        """Matplotlib's settings. A PDF can hold only TrueType outlines as type 42; type 3 takes any."""
        true_type = all(Path(path).suffix.lower() == ".ttf" for path in self.fallbacks)
        return {
            "font.family": [BASE_FAMILY, *map(_family, self.fallbacks)],
            "pdf.fonttype": 42 if true_type else 3,
        }

    def printable(self, text: str) -> str:
        """On one line, without control characters, and with a mark for each character that has no font."""
        kept = (c for c in " ".join(text.split()) if unicodedata.category(c) not in ("Cc", "Cs"))
        return "".join("\N{REPLACEMENT CHARACTER}" if c in self.lacking else c for c in kept)

    def warn_if_lacking(self) -> None:
        """Names the fonts to install."""
        if self.lacking:
            scripts = {script(c) for c in self.lacking}
            families = sorted({_noto_family(code) for code in scripts.difference(NO_SCRIPT) or scripts})
            warn(
                "Some characters on the printed maps have no font on this machine. Install %s, and run again.",
                " and ".join(families),
            )


def _family(path: str) -> str:
    """A name of our own, so that the caller's figures find the fonts that they found before."""
    return f"plumbmap {Path(path).name}"


def _register(path: str) -> None:
    """The one file serves for bold text too."""
    known = font_manager.fontManager.ttflist
    for weight in (400, 700):
        entry = font_manager.FontEntry(fname=path, name=_family(path), weight=weight, size="scalable")
        if entry not in known:
            known.append(entry)


def _absent(font: FT2Font, characters: set[str]) -> set[str]:
    return {c for c in characters if not font.get_char_index(ord(c))}


def _scalable(path: str) -> FT2Font | None:
    """None for a damaged file, a font of bitmaps, and the placeholders of a last-resort font."""
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return None
    placeholder = font.family_name.replace(" ", "").lstrip(".").startswith("LastResort")
    return font if FaceFlags.SCALABLE in font.face_flags and not placeholder else None


def _preference(path: str) -> tuple[bool, bool, str]:
    """Upright sans-serif fonts first, and the same order on every run."""
    name = Path(path).name.lower()
    return "sans" not in name, "regular" not in name, name


def _noto_family(code: str) -> str:
    if code in CJK_SCRIPTS:
        return "Noto Sans CJK"
    return "Noto Sans Symbols" if code in NO_SCRIPT else f"Noto Sans {script_name(code)}"
