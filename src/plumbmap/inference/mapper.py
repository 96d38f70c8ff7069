"""The pure block function of prediction: windows of the input's grid in, their layers out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import torch
from affine import Affine
from torch import Tensor
from torch.nn import functional as F

from plumbmap.codes import EXCLUDED, NODATA, NORMAL
from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window
from plumbmap.inference.context import Context
from plumbmap.inference.tile import Layers, Tile, TileModel
from plumbmap.models import familiarity
from plumbmap.models.model import Model
from plumbmap.models.reading import as_trained, channels, halo_of, levelled
from plumbmap.notices import warn
from plumbmap.runs.memory import release_freed_memory
from plumbmap.scenes.sampling import around
from plumbmap.scenes.scene import Scene
from plumbmap.settings import PredictSettings

MIXED_ABOVE_PX = 8_000_000
"""Below this, bfloat16 would save under a second, which is not worth a map that differs between machines."""
FAMILIARITY_WINDOWS = 6
SMALLEST_TILE_PX = 16
SAMPLED_TILE_SHRINK = 1.5
"""Tiles that take many passes are slow, and smaller ones are shared out more evenly."""
COMPARED_TILE_SHRINK = 1.2
"""With an earlier scene a tile takes more memory."""
SAMPLES_A_TILE = 16
"""A tile of full size has room for this many samples; with more, its area shrinks in proportion."""
RESAMPLING_MARGIN_PX = 2
LEAST_FILLED = 0.6
SMALLEST_PART_PX = 512
"""A window that the area fills less of is halved, down to this size. Below it the margins would cost more."""
STRIP_ROWS = 64
STRIP_ROWS_PER_HALO_PX = 16
"""So that little of the work on a strip is on its halo."""


class Mask(Protocol):
    """Ground that is marked."""

    def read(self, window: Window) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Mapper:
    """A model set up for one scene."""

    given: Scene
    """With the model's bands, on the input's own grid."""
    working: Scene
    """As the model reads it."""
    tile_model: TileModel
    unfamiliar: float
    normal: Mask | None = None
    excluded: Mask | None = None
    earlier: tuple[Scene, ...] = ()
    dem: Scene | None = None
    """The last two are on the grid of ``working``."""

    @classmethod
    def plan(cls, scene: Scene, model: Model, settings: PredictSettings) -> Mapper:
        """Fit the scene to the model, and judge how far the model can be trusted on it."""
        description = model.description
        inputs = description.inputs
        if settings.layers and description.network.uncertainty == "none":
            raise InputError("The sample layers need a model with uncertainty; this one has --uncertainty none.")
        working = as_trained(scene, description)
        if len(working.names) < len(inputs.bands):
            lacking = ", ".join(inputs.optional).upper()
            wind = " Water that wind has roughened can be missed altogether." if lacking == "VH" else ""
            warn("%s lacks %s, so the map is less sure than it could be.%s", scene.label, lacking, wind)
        variant = description.variant(len(working.names))
        if not variant.calibration.pixels:
            warn("The model was never calibrated, so its probabilities and extents promise nothing.")
        share = 0.0
        if variant.familiar:
            squares = working.each(partial(channels, working, inputs), working.squares(FAMILIARITY_WINDOWS))
            share = familiarity.unfamiliar_share(familiarity.describe(np.stack(squares), inputs), variant.familiar)
        trust = familiarity.trust(share)
        if trust < 1:
            warn(
                "%.0f%% of %s looks unlike the model's training data. Confidence has been lowered and the extents "
                "widened. Check the units and the bands, or adapt the model with local labels.",
                100 * share,
                scene.label,
            )
        passes = settings.samples if description.network.sampled else 1
        mixed = not settings.float32 and passes * math.prod(working.grid.shape) > MIXED_ABOVE_PX
        tile_model = TileModel(model, variant.calibration, trust, settings, mixed)
        return cls(replace(working, grid=scene.grid, area=scene.area), working, tile_model, share)

    def beside(self, earlier: Sequence[Scene], dem: Scene | None) -> Mapper:
        """The same with earlier scenes, which have the model's bands, and a DEM. They may be on any grid."""
        grid = self.working.grid
        description = self.tile_model.model.description
        placed = tuple(levelled(replace(scene, grid=grid, area=self.working.area), description) for scene in earlier)
        tile_model = replace(self.tile_model, backdrops=2 if placed else 1)
        return replace(self, tile_model=tile_model, earlier=placed, dem=dem and replace(dem, grid=grid, area=None))

    @property
    def grid(self) -> Grid:
        """That of the input, and of the layers."""
        return self.given.grid

    @property
    def tile_size(self) -> int:
        """Smaller than asked for where the model reads finer pixels than the scene has, or a tile takes more memory."""
        settings = self.tile_model.settings
        network = self.tile_model.model.network
        shrinks = [self.grid.pixel_size / self.working.grid.pixel_size, 2 / network.trunk.shrink]
        if network.architecture.sampled:
            shrinks.append(SAMPLED_TILE_SHRINK)
        if self.earlier:
            shrinks.append(COMPARED_TILE_SHRINK)
        if settings.layers:
            shrinks.append((settings.samples / SAMPLES_A_TILE) ** 0.5)
        largest = max(int(settings.tile / max(shrinks)), SMALLEST_TILE_PX)
        # As many tiles, but alike, take less memory and are shared out more evenly.
        even = max(math.ceil(side / math.ceil(side / largest)) for side in self.grid.shape)
        return min(even + -even % network.trunk.stride, largest)

    def __call__(self, windows: Sequence[Window]) -> list[Layers]:
        """The layers of each window. Ground outside the area is not read."""
        parts = [self._parts_on_area(window) for window in windows]
        mapped = iter(self._mapped([part for own in parts for part in own]))
        if self.earlier:  # comparing dates leaves many small gaps, of no use to the network's large arrays
            release_freed_memory()
        return [self._joined(window, {part: next(mapped) for part in own}) for window, own in zip(windows, parts)]

    def _parts_on_area(self, window: Window) -> list[Window]:
        """One window around the area's part of a tile; or several, if that would be mostly other ground."""
        if self.given.area is None:
            return [window]
        inside = self.given.area.intersection(window.box)
        if not inside.area:
            return []
        window = around(inside)
        if inside.area > LEAST_FILLED * math.prod(window.shape) or max(window.shape) <= SMALLEST_PART_PX:
            return [window]
        return [part for half in window.halves() for part in self._parts_on_area(half)]

    def _joined(self, window: Window, parts: dict[Window, Layers]) -> Layers:
        if window in parts:
            return parts[window]
        joined = self._blank(window)
        for part, layers in parts.items():
            for name, layer in layers.items():
                part.cut(joined[name], window)[:] = layer
        return joined

    def _mapped(self, windows: Sequence[Window]) -> list[Layers]:
        """Windows without data never reach the network."""
        read = [self._read(window) for window in windows]
        mapped = iter(self.tile_model([tile for tile, _ in read if tile]))
        return [
            self._masked(next(mapped), valid, window) if tile else self._blank(window)
            for window, (tile, valid) in zip(windows, read)
        ]

    def _read(self, window: Window) -> tuple[Tile | None, np.ndarray]:
        """What the network needs for a window, if it has any data; and where it has."""
        trunk = self.tile_model.model.network.trunk
        grid = self.working.grid
        part = self.grid.part(window)
        aligned = grid.aligned(self.grid)
        wanted = grid.covering(part).grown(0 if aligned else RESAMPLING_MARGIN_PX)
        # Every tile lies on one lattice and has the network's whole reach around it, so that tiling leaves no trace.
        whole = grid.window.snapped(trunk.stride)
        context = Context(self.working, self.earlier, self.dem)
        kept = wanted.grown(context.halo).snapped(trunk.stride).overlap(whole)
        source = kept.grown(trunk.margin).snapped(trunk.stride).overlap(whole)
        top = kept.row - source.row
        left = kept.col - source.col
        trim = (top, left, source.height - kept.height - top, source.width - kept.width - left)
        onto = partial(wanted.cut, outer=kept) if aligned else _resampler(grid.part(kept), part)
        inputs = self.tile_model.model.description.inputs
        outer = source.grown(max(halo_of(scene, inputs) for scene in (self.working, *self.earlier)))

        def tile_of(scene: Scene) -> Tile:
            return Tile(self._image(scene, source), trim, onto)

        scene = self.working.holding(outer)
        valid = scene.has_data(wanted) if aligned else self.given.has_data(window)
        if not valid.any():
            return None, valid
        if self.earlier:  # whose values are compared, after the network has seen them
            context = Context(scene, tuple(earlier.holding(outer) for earlier in self.earlier), self.dem)
        # They go through the network first, so that one image is in memory at a time.
        dates = [self.tile_model.earlier(tile_of(one), one.has_data(source), len(one.names)) for one in context.earlier]
        revise = None
        if self.earlier or self.dem:
            logits = [date.logit for date in dates]
            revise = partial(context.revised, window=kept, wanted=wanted, model=self.tile_model, earlier_logits=logits)
        return tile_of(scene)._replace(revise=revise, before=dates[0].backdrop if dates else None), valid

    def _image(self, scene: Scene, window: Window) -> Tensor:
        """The channels as the network takes them, made in strips that stay in the processor's cache."""
        inputs = self.tile_model.model.description.inputs
        dtype = self.tile_model.predictor.dtype
        image = torch.empty((1, inputs.channels, *window.shape), dtype=dtype, memory_format=torch.channels_last)
        rows = STRIP_ROWS + STRIP_ROWS_PER_HALO_PX * halo_of(scene, inputs)
        for row in range(0, window.height, rows):
            strip = Window(window.row + row, window.col, rows, window.width).overlap(window)
            strip_channels = torch.from_numpy(channels(scene, inputs, strip)).to(dtype)
            for target, channel in zip(image[0, :, row : row + rows], strip_channels):
                target.copy_(channel)  # quicker than all channels at once
        return image

    def _blank(self, window: Window) -> Layers:
        return {name: np.full((n, *window.shape), NODATA, np.uint8) for name, n in self.tile_model.stored.items()}

    def _masked(self, layers: Layers, valid: np.ndarray, window: Window) -> Layers:
        if self.given.area is not None:
            valid = valid & self.given.inside(window)
        if self.normal:
            layers["extent"][:, self.normal.read(window)] = NORMAL
        excluded = valid & self.excluded.read(window) if self.excluded else np.zeros_like(valid)
        if self.earlier:
            excluded |= valid & (layers["extent"][0] == EXCLUDED)
        if (blank := ~valid | excluded).any():
            for name, layer in layers.items():
                np.copyto(layer, NODATA, where=~valid if name == "backdrop" else blank)
            layers["extent"][:, excluded] = EXCLUDED
        return layers


def _resampler(source: Grid, target: Grid) -> Callable[[Tensor], Tensor]:
    """Bilinear, from a batch on one grid to another in the same CRS."""
    height, width = source.shape
    # From the target's pixels to torch's coordinates, in which the source spans -1 to 1.
    onto = Affine(2 / width, 0, -1, 0, 2 / height, -1) @ ~source.transform @ target.transform
    rows, cols = (np.arange(side) + 0.5 for side in target.shape)
    where = np.empty((*target.shape, 2), np.float32)
    np.add(onto.a * cols, onto.b * rows[:, None] + onto.c, out=where[..., 0])
    np.add(onto.d * cols, onto.e * rows[:, None] + onto.f, out=where[..., 1])
    grid = torch.from_numpy(where)[None]
    return lambda x: F.grid_sample(x, grid.to(x.device), padding_mode="border", align_corners=False)
