"""From a correction to the files that `refine` and `review` hand over: layers, styles, the user's format, the page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from plumbmap.editing import seams
from plumbmap.editing.corrected import FILE, Corrected
from plumbmap.editing.pairs import links_in_order
from plumbmap.editing.stale import stale_fields
from plumbmap.errors import InputError
from plumbmap.io import packed
from plumbmap.io.vectors import crs_of, geometries, write_layer
from plumbmap.io.vectors.delivery import Delivery
from plumbmap.report import styles
from plumbmap.report.backdrop import Backdrop
from plumbmap.report.review import PAGE, write_review
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.memory import release_freed_memory
from plumbmap.runs.result import Result
from plumbmap.scenes.scene import Scene
from plumbmap.settings import Settings, Vectors

if TYPE_CHECKING:
    from plumbmap.refinement.outcome import Outcome
    from plumbmap.refinement.plan import Plan

type Runs = str | Path | Result | Sequence[str | Path | Result]
"""One run or several: results, or their folders."""

FOOTPRINT_STEPS = 16
"""Points along the image's longer side, to follow its edge in the labels' CRS."""


def open_run(run: str | Path | Result) -> Result:
    """A run from its result, its folder, or one of the files in that."""
    if isinstance(run, Result):
        return run
    return Result.open(Path(run).parent if Path(run).is_file() else run)


class Draft(NamedTuple):
    """What the files of `refine` are made from. It holds nothing of the fit, whose memory can then go."""

    corrected: Corrected
    before: np.ndarray
    """The labels at their old places, with the vertices that the result has."""
    scene: Scene

    @classmethod
    def of(cls, outcome: Outcome, layers: Mapping[str, pd.DataFrame], summary: Mapping[str, Any], label: str) -> Draft:
        """From the layers and the summary of a run that messages call ``label``."""
        plan = outcome.plan
        footprint = shapely.segmentize(plan.scene.outline, max(plan.scene.grid.shape) / FOOTPRINT_STEPS)
        summary = {**summary, "one_shift": plan.settings.shape == "shift"}
        corrected = Corrected(layers, summary, label).having(
            band=layers["band"].assign(reason=outcome.reasons), footprint=outcome.frame(np.array([footprint]))
        )
        return cls(corrected, _before(outcome), plan.original)


@dataclass(frozen=True)
class Handover:
    """What is to be written. It is settled before the work, so that a wrong option costs nothing."""

    delivery: Delivery
    neighbours: Sequence[Corrected] = ()
    neighbour_files: list[Path] | None = None

    @classmethod
    def of(cls, plan: Plan, labels: Vectors, join: Runs | None) -> Handover:
        """For a run of `refine` that is to meet the finished runs ``join``."""
        given = [join] if isinstance(join, str | Path | Result) else join or []
        runs = [open_run(run) for run in given if run != ""]
        neighbours = [Corrected.open(run.folder, run.run) for run in runs]
        for neighbour in neighbours:
            if (crs_of(neighbour.refined) is None) != (crs_of(plan.frame) is None):
                raise InputError(f"Only one of {neighbour.label} and these labels has a CRS, so they cannot be joined.")
        delivery = Delivery.of(plan.settings.format, labels, plan.settings.layer, plan.frame)
        return cls(delivery, neighbours, [run.folder / FILE for run in runs] or None)

    @property
    def outputs(self) -> list[str]:
        """The files that `write` may make."""
        return [FILE, PAGE, *self.delivery.outputs("refined")]

    def write_refined(self, run: RunFolder, settings: Settings, draft: Draft) -> dict[str, Any]:
        """As `write`, for a run of `refine`."""
        corrected = draft.corrected
        corrected = corrected.with_links(*links_in_order(corrected.plane, draft.before, corrected.shapes("refined")))
        if self.neighbours:
            corrected = seams.joined(corrected, self.neighbours)
        release_freed_memory()
        return self.write(run, settings, corrected, Backdrop.of_scene(draft.scene, corrected))

    def write(self, run: RunFolder, settings: Settings, corrected: Corrected, backdrop: Backdrop) -> dict[str, Any]:
        """Write the files, and return the run's summary."""
        path = run.files / FILE
        crs = corrected.refined.crs
        release_freed_memory()
        write_layer(corrected.refined, path, "refined")
        for name, layer in corrected.layers.items():
            release_freed_memory()
            if name in packed.KINDS:
                packed.write_packed(layer, path, name, crs and crs.to_wkt())
            elif name != "refined":
                write_layer(layer, path, name)
        shapes = corrected.shapes("refined")
        names = corrected.summary["fields"]
        every_style = styles.refined_styles(shapely.get_dimensions(shapes), names["status"])
        styles.embed(path, {name: style for name, style in every_style.items() if name in corrected.layers})
        self.delivery.write(corrected.refined.drop(columns=list(names.values())), run.files, "refined")
        stale = stale_fields(corrected.layers["original"], shapes, corrected.plane.grid)
        summary = {**corrected.summary, "stale_fields": stale}
        release_freed_memory()
        write_review(run.files / PAGE, run.record(settings, summary), corrected, backdrop)
        return summary


def _before(outcome: Outcome) -> np.ndarray:
    given = geometries(outcome.plan.frame)
    gained = shapely.get_num_coordinates(outcome.shapes) != shapely.get_num_coordinates(given)
    if not gained.any():
        return given
    paths = outcome.plan.layout.paths
    kept = outcome.estimate.kept
    paths = paths if kept is None else paths.only(kept)
    return np.where(gained, paths.features(paths.given[:, :2], given), given)
