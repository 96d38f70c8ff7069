"""Matplotlib, kept apart from the caller's use of it. Importing this loads Matplotlib, which takes half a second."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib.style

INK = "#10233f"
STYLE = {"text.parse_math": False, "text.color": INK}
_drawing = threading.RLock()


@contextmanager
def own_style(changes: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Matplotlib's defaults and ours, whatever the caller has set, which comes back afterwards.

    The style is one for the whole process, so our threads draw in turn. Never use pyplot: its figures are the caller's.
    """
    with _drawing, matplotlib.style.context(["default", STYLE | dict(changes or {})]):
        yield
