"""Fonts for names in any script, and text fitted to a width."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from fontTools.unicodedata import script, script_name
from matplotlib import font_manager
from matplotlib.ft2font import FaceFlags, FT2Font
from matplotlib.textpath import text_to_path

from plumbmap.notices import warn
from plumbmap.report.drawing import INK

BASE_FAMILY = "DejaVu Sans"
"""Comes with Matplotlib. It has Latin, Greek, Cyrillic, Hebrew, Arabic and a few more."""
CJK_SCRIPTS = ("Hani", "Hira", "Kana", "Hang", "Bopo")
NO_SCRIPT = ("Zyyy", "Zinh", "Zzzz")
MM_PER_POINT = 25.4 / 72
FIGURE_AT_END = re.compile(r"[\d,. ]+$")
FIGURE_AT_START = re.compile(r"^[\d,. ]+")


class Lettering(NamedTuple):
    """How text is written. The size is in points."""

    size: float = 7
    is_bold: bool = False
    colour: str = INK

    @property
    def height(self) -> float:
        """The size in millimetres."""
        return self.size * MM_PER_POINT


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

    def printable(self, text: str) -> str:
        """On one line, without control characters, and with a mark for each character that has no font."""
        kept = (c for c in " ".join(text.split()) if unicodedata.category(c) not in ("Cc", "Cs"))
        return "".join("\N{REPLACEMENT CHARACTER}" if c in self.lacking else c for c in kept)

    def width(self, text: str, lettering: Lettering) -> float:
        """Of printable text, in millimetres."""
        return _width_in_ems(self, text, lettering.is_bold) * lettering.height

    def shortened(self, text: str, lettering: Lettering, width: float) -> str:
        """Printable, and if too wide without its middle, since names often differ only at the end.

        A figure is kept whole or left out.
        """
        text = self.printable(text)
        if self.width(text, lettering) <= width:
            return text
        too_many = bisect_left(range(len(text)), True, key=lambda n: self.width(_ends(text, n), lettering) > width)
        return _ends(text, max(too_many - 1, 0))

    def wrapped(self, text: str, lettering: Lettering, width: float) -> list[str]:
        """All of the text, in lines of at most that width. Only a word that is wider still is broken."""
        space = self.width(" ", lettering)
        lines: list[str] = []
        room = 0.0
        for word in self.printable(text).split():
            for piece in self._pieces(word, lettering, width):
                needed = self.width(piece, lettering)
                if space + needed <= room:
                    lines[-1] += f" {piece}"
                    room -= space + needed
                else:
                    lines.append(piece)
                    room = width - needed
        return lines

    def _pieces(self, word: str, lettering: Lettering, width: float) -> list[str]:
        if self.width(word, lettering) <= width:
            return [word]
        too_many = bisect_left(range(len(word)), True, key=lambda n: self.width(word[:n], lettering) > width)
        fitting = max(too_many - 1, 1)
        return [word[:fitting], *self._pieces(word[fitting:], lettering, width)]

    def warn_if_lacking(self) -> None:
        """Names the fonts to install."""
        if self.lacking:
            scripts = {script(c) for c in self.lacking}
            families = sorted({_noto_family(code) for code in scripts.difference(NO_SCRIPT) or scripts})
            warn(
                "Some characters on the printed maps have no font on this machine. Install %s, and run again.",
                " and ".join(families),
            )


def font_of(text: str, lettering: Lettering, fonts: Fonts) -> font_manager.FontProperties:
    """Matplotlib searches every family for every line, so plain text is given only the first."""
    return _font(lettering.size, lettering.is_bold, () if text.isascii() else fonts.fallbacks)


@lru_cache(maxsize=64)
def _font(size: float, is_bold: bool, fallbacks: tuple[str, ...]) -> font_manager.FontProperties:
    families = [BASE_FAMILY, *map(_family, fallbacks)]
    return font_manager.FontProperties(family=families, weight="bold" if is_bold else "normal", size=size)


@lru_cache(maxsize=4096)
def _width_in_ems(fonts: Fonts, text: str, is_bold: bool) -> float:
    """Matplotlib measures ink, so the text is put between two bars to count its spaces and side bearings."""
    font = font_of(text, Lettering(1, is_bold), fonts)
    barred, bars = (text_to_path.get_text_width_height_descent(t, font, False)[0] for t in (f"|{text}|", "||"))
    return barred - bars


def _ends(text: str, count: int) -> str:
    """At most ``count`` characters around an ellipsis, two thirds of them from the start."""
    head_end = count - count // 3
    tail_start = len(text) - count // 3
    head = text[:head_end]
    tail = text[tail_start:]
    if FIGURE_AT_START.match(text[head_end:]) and not text[head_end].isspace():
        head = FIGURE_AT_END.sub("", head)
    if FIGURE_AT_END.search(text[:tail_start]) and not text[tail_start - 1].isspace():
        tail = FIGURE_AT_START.sub("", tail)
    whole_letters = dropwhile(lambda c: unicodedata.category(c).startswith("M"), tail)
    return f"{head.rstrip()}…{''.join(whole_letters).lstrip()}"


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
    except OSError, RuntimeError:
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
