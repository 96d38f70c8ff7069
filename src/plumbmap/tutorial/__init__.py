"""The generated places of the tutorials, as files. ``python -m plumbmap.tutorial town`` writes one."""

from plumbmap.tutorial.floodplain import write_floodplain
from plumbmap.tutorial.town import write_town

__all__ = ["write_floodplain", "write_town"]
